package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"time"
)

const (
	legacyVersion  = "2025-11-25"
	modernVersion  = "2026-07-28"
	secretVariable = "SOAK_SECRET"
)

// A responder runs whatever it is sent, listed or not, and first notes the call's number in the arrivals file.
type responder struct {
	arrivals *os.File
	stderr   io.Writer
	secret   string
	api      string // which the tool "api" calls, if there is one
}

func newResponder(arrivals string, stderr io.Writer, secret, api string) responder {
	noted, err := os.OpenFile(arrivals, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		panic(err)
	}
	return responder{noted, stderr, secret, api}
}

// serve ignores cancellations, so that late answers happen. With habit "parent" it leaves a child behind.
func serve(arrivals, habit string) {
	r := newResponder(arrivals, os.Stderr, os.Getenv(secretVariable), os.Getenv("API"))
	if habit == parentServer {
		if err := exec.Command(os.Args[0], "child").Start(); err != nil {
			panic(err)
		}
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if answer, delay := r.respond(lines.Bytes()); delay > 0 {
			time.AfterFunc(delay, func() { fmt.Print(answer) })
		} else {
			fmt.Print(answer)
		}
	}
}

func (r responder) respond(line []byte) (answer string, delay time.Duration) {
	var request struct {
		ID     json.RawMessage
		Method string
		Params struct {
			Name      string
			Arguments struct{ N int }
		}
	}
	if err := json.Unmarshal(line, &request); err != nil {
		panic(err)
	}
	var members string
	switch tool, n := request.Params.Name, request.Params.Arguments.N; request.Method {
	case "initialize":
		members = `,"protocolVersion":"` + legacyVersion +
			`","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"soak","version":"1"}`
	case "server/discover":
		members = `,"supportedVersions":["` + modernVersion + `"],"capabilities":{"tools":{}}`
	case "tools/list":
		var tools []string
		for _, name := range strings.Fields("echo slow large fail secret api asking hidden revocable editable") {
			tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
		}
		members = `,"tools":[` + strings.Join(tools, ",") + `]`
	case "ping":
	case "tools/call":
		if _, err := fmt.Fprintln(r.arrivals, n); err != nil {
			panic(err)
		}
		if tool == "api" && r.api != "" {
			r.callAPI()
		}
		if tool == "secret" {
			fmt.Fprintln(r.stderr, r.secret)
		}
		members = fmt.Sprintf(`,"isError":%t,"content":[{"type":"text","text":%q}]`, tool == "fail",
			answerTo(tool, n, r.secret))
		if tool == "slow" {
			delay = time.Duration(n%40) * time.Millisecond
		}
	default:
		return "", 0
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete"%s}}`+"\n", request.ID, members), delay
}

// callAPI writes the key that it has, and the API's echo of it, where the search for secrets will look.
func (r responder) callAPI() {
	key := os.Getenv("API_KEY")
	request, _ := http.NewRequestWithContext(context.Background(), http.MethodGet, r.api, nil)
	request.Header.Set("Authorization", "Bearer "+key)
	if response, err := apiClient.Do(request); err == nil { // a fault may be in its way
		defer response.Body.Close()
		echo, _ := io.ReadAll(response.Body)
		_ = os.WriteFile("echoed", append(echo, key...), 0o600)
	}
}

// Go's own choice of a proxy leaves out loopback.
var apiClient = http.Client{Timeout: patience / 10, Transport: &http.Transport{
	Proxy: func(*http.Request) (*url.URL, error) { return url.Parse(os.Getenv("HTTPS_PROXY")) },
}}

// answerTo is the text of a result, which fits no other call.
func answerTo(tool string, n int, secret string) string {
	text := fmt.Sprint(tool, " ", n, ";")
	switch tool {
	case "large": // more than a pipe holds
		return strings.Repeat(text, 8000)
	case "secret":
		return text + " " + secret
	}
	return text
}
