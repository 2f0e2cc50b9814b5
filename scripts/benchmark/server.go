package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
)

const (
	secretVariable = "BENCH_SECRET"
	secretTool     = "secret" // returns the secret, to show that masking is on
)

// The results of these are made when they are first called.
var hugeTools = map[string]int{"10MB": 10 << 20, "16MB": 16 << 20}

// serve is an MCP server that does as little as it can: every result is ready before it is asked for.
// moreTools is how many it lists beyond those that it needs, and then perhaps how many go on a page.
func serve(moreTools string) error {
	secret := os.Getenv(secretVariable)
	if secret == "" {
		return errors.New("the server was not given " + secretVariable)
	}
	results := map[string]string{secretTool: textResult(secret)}
	tools := []string{describe(secretTool)}
	for _, s := range stdioFront.sizes {
		results[s.name] = textResult(sampleText(s.bytes))
		tools = append(tools, describe(s.name))
	}
	var more, perPage int
	_, _ = fmt.Sscan(moreTools, &more, &perPage) // either may be missing
	for i := range more {
		tools = append(tools, fmt.Sprintf(`{"name":"tool_%d","description":%q,"inputSchema":{"type":"object",`+
			`"properties":{"path":{"type":"string"},"limit_%[1]d":{"type":"integer","minimum":1}},"required":["path"]}}`, i, sampleText(400+i%200)))
	}
	tools = append(tools, describe("10MB"), describe("16MB"))
	for at, size, cursor := 0, cmp.Or(perPage, len(tools)), ""; at < len(tools); at += size {
		key, next := "tools/list"+cursor, ""
		cursor = strconv.Itoa(at + size)
		if at+size < len(tools) {
			next = `,"nextCursor":"` + cursor + `"`
		}
		results[key] = `{"tools":[` + strings.Join(tools[at:min(at+size, len(tools))], ",") + `]` + next + `}`
	}
	results["initialize"] = `{"protocolVersion":"` + protocolVersion +
		`","capabilities":{"tools":{}},"serverInfo":{"name":"bench","version":"1"}}`
	starts := map[string][]byte{}
	for key, result := range results {
		// With room for the id.
		starts[key] = append(make([]byte, 0, len(result)+256), answerStart+result+answerMiddle...)
	}

	requests := bufio.NewScanner(os.Stdin)
	requests.Buffer(nil, 20<<20)
	for requests.Scan() {
		var request struct {
			ID     json.RawMessage
			Method string
			Params struct{ Name, Cursor string }
		}
		if err := json.Unmarshal(requests.Bytes(), &request); err != nil {
			return err
		}
		if request.ID == nil {
			continue
		}
		key := request.Method + request.Params.Cursor
		if key == "tools/call" {
			key = request.Params.Name
		}
		if size := hugeTools[key]; size > 0 && starts[key] == nil {
			starts[key] = []byte(answerStart + textResult(sampleText(size)) + answerMiddle)
		}
		start, ok := starts[key]
		if !ok {
			start = []byte(`{"error":{"code":-32601,"message":"not found"}` + answerMiddle)
		}
		if _, err := os.Stdout.Write(append(append(start, request.ID...), answerEnd...)); err != nil {
			return err
		}
	}
	return requests.Err()
}

// An answer has its id last, as the TypeScript SDK writes it.
const (
	answerStart  = `{"result":`
	answerMiddle = `,"jsonrpc":"2.0","id":`
	answerEnd    = "}\n"
)

func describe(tool string) string {
	return `{"name":"` + tool + `","inputSchema":{"type":"object"}}`
}

// textResult relies on text having only characters that Go and JSON quote alike.
func textResult(text string) string {
	return `{"content":[{"type":"text","text":` + strconv.Quote(text) + `}]}`
}

// sampleText is n bytes like a file that a tool returns: prose and code in short lines, with
// quotes, tabs and a few words beyond ASCII. It is the same in every run.
func sampleText(n int) string {
	words := strings.Fields(`the a of to and in is that for with when it not from each request server
		returns value error file user should before after between connection configuration default key
		token skip task func if else return nil := == { } items[i] ctx.Done() parseHeader(line) 42 2048
		src/app/main.go https://example.com/docs?page=2 3f9a1c7 "name": "not found" café —`)
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // sample text, seeded to repeat
	var text strings.Builder
	for text.Len() < n {
		text.WriteString(strings.Repeat("\t", random.IntN(3)))
		for range 3 + random.IntN(10) {
			text.WriteString(words[random.IntN(len(words))] + " ")
		}
		text.WriteString("\n")
	}
	return strings.ToValidUTF8(text.String()[:n], ".")
}
