package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"
)

// streamable is a Streamable HTTP session on one connection that is kept alive.
type streamable struct {
	ctx       context.Context
	url       string
	header    http.Header
	transport http.Transport
	body      bytes.Buffer
}

func newStreamable(ctx context.Context, url string) *streamable {
	return &streamable{ctx: ctx, url: url, transport: http.Transport{DisableCompression: true}, header: http.Header{
		"Content-Type": {"application/json"},
		"Accept":       {"application/json, text/event-stream"},
	}}
}

func (s *streamable) send(message []byte, answered bool) ([]byte, time.Duration, error) {
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, s.url, bytes.NewReader(message))
	if err != nil {
		return nil, 0, err
	}
	request.Header = s.header.Clone()
	s.body.Reset()

	start := time.Now()
	response, err := s.transport.RoundTrip(request)
	if err != nil {
		return nil, 0, err
	}
	defer response.Body.Close()
	_, err = s.body.ReadFrom(response.Body)
	took := time.Since(start)

	switch {
	case err != nil:
		return nil, 0, err
	case response.StatusCode/100 != 2 || response.Close:
		return nil, 0, fmt.Errorf("want success on a connection that stays open, got %s: %.300s", response.Status,
			&s.body)
	case !answered:
		return nil, took, nil
	}
	if session := response.Header.Get("Mcp-Session-Id"); session != "" {
		s.header.Set("Mcp-Session-Id", session)
		s.header.Set("Mcp-Protocol-Version", protocolVersion)
	}
	answer := s.body.Bytes()
	if strings.HasPrefix(response.Header.Get("Content-Type"), "text/event-stream") {
		answer = lastData(answer)
	}
	answer, err = inServerOrder(answer)
	return answer, took, err
}

func lastData(events []byte) (data []byte) {
	for line := range bytes.Lines(events) {
		if rest, ok := bytes.CutPrefix(line, []byte("data:")); ok {
			data = rest
		}
	}
	return data
}

// inServerOrder undoes a proxy's reordering of an answer's members. The result's bytes stay as they came.
func inServerOrder(answer []byte) ([]byte, error) {
	var members struct{ ID, Result json.RawMessage }
	if json.Unmarshal(answer, &members) != nil || members.Result == nil {
		return nil, fmt.Errorf("not a result: %.300s", answer)
	}
	return fmt.Appendf(nil, "%s%s%s%s%s", answerStart, members.Result, answerMiddle, members.ID, answerEnd), nil
}
