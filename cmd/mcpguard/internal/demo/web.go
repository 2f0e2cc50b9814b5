package demo

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/control"
)

func webDoor(s *stage) {
	printed, err := s.run("", "token", "new", serverName, "--json")
	var token control.NewToken
	if !s.must(err) || !s.must(json.Unmarshal([]byte(printed), &token)) {
		return
	}
	bearer := "Bearer " + token.Token
	before := len(s.arrivals())
	s.post(token.URL, "a web page, even with the token", http.Header{"Authorization": {bearer}, "Origin": {"https://evil.example"}}, http.StatusForbidden)
	s.post(token.URL, "a program with no token", http.Header{}, http.StatusUnauthorized)
	s.post(token.URL, "a program with the token", http.Header{"Authorization": {bearer}}, http.StatusOK)
	_, err = s.run("", "token", "revoke", token.ID)
	s.must(err)
	s.post(token.URL, "the same, once the token is revoked", http.Header{"Authorization": {bearer}}, http.StatusUnauthorized)
	arrived := len(s.arrivals()) - before
	s.check(arrived == 1, "of these 4 calls, %d reached the server", arrived)
}

// post calls greet over HTTP, and expects the given status.
func (s *stage) post(url, who string, header http.Header, want int) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"greet","arguments":{"name":"web"},"_meta":` +
		`{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, url, strings.NewReader(call))
	if !s.must(err) {
		return
	}
	request.Header, request.Close = header, true
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call", "Mcp-Name": "greet",
	} {
		header.Set(name, value)
	}
	response, err := new(http.Transport).RoundTrip(request)
	if !s.must(err) {
		return
	}
	_ = response.Body.Close()
	switch {
	case response.StatusCode != want:
		s.must(fmt.Errorf("%s got %s, and not %d", who, response.Status, want))
	case want == http.StatusOK:
		s.show(s.style.Good, "passed", who)
	default:
		s.show(s.style.Warn, "refused", fmt.Sprintf("%s (%s)", who, response.Status))
	}
}
