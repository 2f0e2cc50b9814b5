package main

import (
	"bufio"
	"encoding/json"
	"fmt"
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

// serve runs whatever it is sent, listed or not, and first notes the call's number in the arrivals file.
// It ignores cancellations, so that late answers happen. With habit "parent" it leaves a child behind.
func serve(arrivals, habit string) {
	noted, err := os.OpenFile(arrivals, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err == nil && habit == "parent" {
		err = exec.Command(os.Args[0], "child").Start()
	}
	if err != nil {
		panic(err)
	}
	var tools []string
	for _, name := range strings.Fields("echo slow large fail secret hidden revocable editable") {
		tools = append(tools, `{"name":"`+name+`","inputSchema":{"type":"object"}}`)
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct {
				Name      string
				Arguments struct{ N int }
			}
		}
		if err := json.Unmarshal(lines.Bytes(), &request); err != nil {
			panic(err)
		}
		answer := func(members string) {
			fmt.Printf(`{"jsonrpc":"2.0","id":%s,"result":{"resultType":"complete"%s}}`+"\n", request.ID, members)
		}
		switch tool, n := request.Params.Name, request.Params.Arguments.N; request.Method {
		case "initialize":
			answer(`,"protocolVersion":"` + legacyVersion +
				`","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"soak","version":"1"}`)
		case "server/discover":
			answer(`,"supportedVersions":["` + modernVersion + `"],"capabilities":{"tools":{}}`)
		case "tools/list":
			answer(`,"tools":[` + strings.Join(tools, ",") + `]`)
		case "ping":
			answer("")
		case "tools/call":
			if _, err := fmt.Fprintln(noted, n); err != nil {
				panic(err)
			}
			result := fmt.Sprintf(`,"isError":%t,"content":[{"type":"text","text":%q}]`, tool == "fail",
				answerTo(tool, n, os.Getenv(secretVariable)))
			if tool == "slow" {
				time.AfterFunc(time.Duration(n%40)*time.Millisecond, func() { answer(result) })
			} else {
				answer(result)
			}
		}
	}
}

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
