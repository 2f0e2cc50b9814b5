//go:build interop && linux

package interoptest

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

var gateSeed = flag.Uint64("gate-seed", 1, "chooses the lines of ReadAlike")

// reading is what a server takes a line for.
type reading struct{ Method, Tool string }

// Each reads the file as its language's servers read their input, line endings included.
var readers = map[string][]string{
	"Node": {"node", "-e", `
		const text = (value) => typeof value === "string" ? value : "";
		require("readline").createInterface({ input: require("fs").createReadStream(process.argv[1]) }).on("line", (line) => {
			let m = { method: "unreadable" };
			try { m = JSON.parse(line) ?? m } catch {}
			console.log(JSON.stringify({ method: text(m.method), tool: m.method === "tools/call" ? text(m.params?.name) : "" }));
		})`},
	"Python": {"/usr/bin/python3", "-c", `
import json, sys
text = lambda value: value if isinstance(value, str) else ""
for line in open(sys.argv[1], encoding="utf-8", errors="replace"):
    try:
        m = json.loads(line)
        method = text(m.get("method"))
        tool = text(m["params"].get("name")) if method == "tools/call" else ""
    except Exception:
        method, tool = "unreadable", ""
    print(json.dumps({"method": method, "tool": tool}))`},
}

// readInGo decodes into structs, whose keys match in any case.
func readInGo(text string) (readings []reading) {
	for line := range strings.Lines(text) {
		var envelope struct {
			Method string
			Params json.RawMessage
		}
		var params struct{ Name string }
		if json.Unmarshal([]byte(line), &envelope) != nil || envelope.Method == "tools/call" && json.Unmarshal(envelope.Params, &params) != nil {
			envelope.Method = "unreadable"
		}
		readings = append(readings, reading{envelope.Method, params.Name})
	}
	return readings
}

// disagreement is the first line of a file that is not read alike, or "".
func (m *machine) disagreement(path string) string {
	want, lines := readInGo(m.read(path)), strings.Split(m.read(path), "\n")
	for name, argv := range readers {
		out, _ := m.run(append(argv, path)...)
		count := 0
		for line := range strings.Lines(out) {
			var got reading
			must(m.t, json.Unmarshal([]byte(line), &got))
			if count >= len(want) || got != want[count] {
				return fmt.Sprintf("%s reads %q in %q", name, got, lines[min(count, len(lines)-1)])
			}
			count++
		}
		if count < len(want) {
			return name + " reads too few lines"
		}
	}
	return ""
}

// trickyLine is most often a call of "ok", with a few parts spelled in ways that parsers differ on.
func trickyLine(random *rand.Rand, id int) string {
	pick := func(usual string, others ...string) string {
		if random.IntN(7) > 0 {
			return usual
		}
		return others[random.IntN(len(others))]
	}
	word := func(w string) string {
		at := random.IntN(len(w))
		return `"` + pick(w, fmt.Sprintf(`%s\u%04x%s`, w[:at], w[at], w[at+1:]), strings.ReplaceAll(w, "/", `\/`), strings.ToUpper(w[:1])+w[1:],
			strings.NewReplacer("s", "ſ", "k", "\u212a").Replace(w), w+`\u0000`, w+`\ud800`, w+"\xff", w+" ", "\ufeff"+w) + `"`
	}
	smuggled := `{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"no"}}`
	object := func(members ...string) string {
		members = slices.DeleteFunc(members, func(member string) bool { return member == "" })
		random.Shuffle(len(members), func(a, b int) { members[a], members[b] = members[b], members[a] })
		return "{" + strings.Join(members, pick(",", " ,\t", ",\r", "\r,", ",\u2028", ",\u0085")) + "}"
	}
	params := object(word("name")+":"+word(pick("ok", "no")), pick("", word("name")+`:"no"`, `"Name":"no"`, `"__proto__":{"name":"no"}`),
		fmt.Sprintf(`"arguments":{"n":%d,"a":%s}`, id, pick("1", "\r"+smuggled+"\r", "\"\u2028\u0085\"", "NaN", "1e999", `"\ud800"`, smuggled)))
	line := object(`"jsonrpc":"2.0"`, pick(fmt.Sprint(word("id"), ":", id), "", `"id":null`), word("method")+":"+word(pick("tools/call", "ping")),
		word("params")+":"+params, pick("", word("method")+`:"tools/call"`, `"Method":"tools/call"`, word("params")+`:{"name":"no"}`, `"result":{}`))
	at := random.IntN(len(line))
	return pick(line, "["+line+"]", "["+line+","+smuggled+"]", line+smuggled, line+"\r"+smuggled, "\ufeff"+line, line+"\r",
		line[:at]+line[at+1:], line[:at]+string(random.Int32N(128))+line[at:])
}

// obliging lists one tool, and answers all that has an id.
const obliging = `
	let count = 0;
	require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
		let m = {};
		try { m = JSON.parse(line) ?? m } catch {}
		const result = m.method === "tools/list" ? { tools: [{ name: "ok" }] } : { content: [{ type: "text", text: String(count++) }] };
		if (m.id !== undefined && m.method) console.log(JSON.stringify({ jsonrpc: "2.0", id: m.id, result }));
	})`

func TestWhatPassesTheGateIsReadAlike(t *testing.T) {
	t.Parallel()
	const rounds, each = 100, 200
	m := newMachine(t)
	m.write(filepath.Join(m.project, "obliging.cjs"), obliging)
	shim := m.command(t.Context(), guarded(m, "s", []string{"sh", "-c", "tee -a received | node obliging.cjs"})...)
	stdin, err := shim.StdinPipe()
	must(t, err)
	stdout, err := shim.StdoutPipe()
	must(t, err)
	m.start(shim)
	caughtUp := make(chan bool, 1)
	go func() {
		for lines := bufio.NewScanner(stdout); lines.Scan(); {
			if strings.Contains(lines.Text(), `"id":"last"`) {
				caughtUp <- true
			}
		}
	}()

	random, sent := rand.New(rand.NewPCG(*gateSeed, 0)), "" //nolint:gosec // seeded to repeat
	for round := range rounds {
		var lines strings.Builder
		for i := range each {
			lines.WriteString(trickyLine(random, round*each+i+1) + "\n")
		}
		sent += lines.String()
		_, err := io.WriteString(stdin, lines.String()+`{"jsonrpc":"2.0","id":"last","method":"tools/call","params":{"name":"ok"}}`+"\n")
		must(t, err)
		select {
		case <-caughtUp:
		case <-time.After(patience):
			t.Fatal("the session has stopped answering")
		}
	}
	m.run("mcpguard", "daemon", "stop")

	m.write(filepath.Join(m.project, "sent"), sent)
	if m.disagreement(filepath.Join(m.project, "sent")) == "" {
		t.Fatal("the lines are read alike even with no gate")
	}
	received := filepath.Join(m.project, "received")
	if found := m.disagreement(received); found != "" {
		t.Fatal(found)
	}
	count := map[reading]int{}
	for _, r := range readInGo(m.read(received)) {
		if count[r]++; r.Method == "unreadable" || r.Method == "tools/call" && r.Tool != "ok" {
			t.Fatalf("%q passed", r)
		}
	}
	log, _ := m.run("mcpguard", "log", "--json", "--outcome", "sent")
	calls, logged := count[reading{"tools/call", "ok"}], strings.Count(log, "\n")
	if calls != logged || calls < rounds*each/10 {
		t.Errorf("the server got %d calls, and the log has %d", calls, logged)
	}
	t.Logf("of %d lines, %d reached the server, %d of them calls", rounds*each, strings.Count(m.read(received), "\n"), calls)
}
