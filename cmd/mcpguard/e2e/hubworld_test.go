//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// spoke is a server behind the hub. It greets and lists by itself, in each of its processes, and
// leaves every other message to the test.
type spoke struct {
	*peer
	modern bool

	mu      sync.Mutex
	results map[string]string // by method
	greeted string            // the last initialize
	listed  int
	listen  string // the last subscription
	process *peer
	hold    chan struct{} // if set, it is silent until that is closed
}

const everyCapability = `{"tools":{"listChanged":true},"prompts":{},"resources":{"subscribe":true},"completions":{},"logging":{}}`

func (s *spoke) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.process.out.Write(line)
}

func (s *spoke) Close() error { return nil }

func (s *spoke) set(method, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results[method] = body
}

func (s *spoke) seen() (greeted string, listed int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.greeted, s.listed
}

// subscription waits for one that asks for this, and returns its id.
func (s *spoke) subscription(asked string) (id string) {
	s.w.eventually("a subscription to "+asked, func() bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		if strings.Contains(s.listen, asked) {
			id = field(s.listen, "id")
		}
		return id != ""
	})
	return id
}

func (s *spoke) serve(process *peer) {
	if s.hold != nil {
		<-s.hold
	}
	for line := range process.lines {
		method, _ := strconv.Unquote(field(line, "method"))
		id, reply := field(line, "id"), ""
		s.mu.Lock()
		s.process = process
		switch body, known := s.results[method]; {
		case method == "notifications/initialized":
		case method == "initialize" && s.modern:
			reply = `{"jsonrpc":"2.0","id":` + id + `,"error":{"code":-32601,"message":"2026-07-28 only"}}`
		case method == "subscriptions/listen":
			s.listen = line
			reply = notification("notifications/subscriptions/acknowledged", `"_meta":{"io.modelcontextprotocol/subscriptionId":`+id+`},"notifications":`+field(line, "params", "notifications"))
		case known:
			if reply = result(id, body); method == "initialize" {
				s.greeted = line
			} else if method == "tools/list" {
				s.listed++
				reply += s.results["after a list"]
			}
		default:
			s.lines <- line
		}
		if reply != "" {
			_, _ = fmt.Fprintln(process.out, reply)
		}
		s.mu.Unlock()
	}
}

// hubWorld is a user whose servers are spokes.
type hubWorld struct {
	*world
	spokes sync.Map
	tables []string
}

func newHubWorld(w *world) *hubWorld {
	h := &hubWorld{world: w}
	w.writeConfig("")
	go func() {
		for {
			conn, err := w.puppets.Accept()
			if err != nil {
				return
			}
			process := w.newPeer("process", conn, conn)
			var started launch
			if json.Unmarshal([]byte(<-process.lines), &started) == nil {
				s, _ := h.spokes.Load(started.Args[0])
				go s.(*spoke).serve(process)
			}
		}
	}()
	return h
}

// add configures a server that lists these tools.
func (h *hubWorld) add(name string, modern bool, keys string, tools ...string) *spoke {
	s := &spoke{modern: modern, results: map[string]string{
		"initialize":      `{"protocolVersion":"2025-06-18","capabilities":` + everyCapability + `,"serverInfo":{"name":"spoke","version":"1"}}`,
		"server/discover": `{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":` + everyCapability + `}`,
		"tools/list":      page("", tools...), "prompts/list": `{"prompts":[]}`,
		"resources/list": `{"resources":[]}`, "resources/templates/list": `{"resourceTemplates":[]}`,
	}}
	s.peer = &peer{h.world, "server " + name, s, make(chan string, 4096)}
	h.spokes.Store(name, s)
	self, err := os.Executable()
	must(h.T, err)
	h.tables = append(h.tables, fmt.Sprintf("[servers.%q]\ncommand = %q\nargs = [\"puppet\", %q, %[1]q]\n%[4]s\n", name, self, h.puppets.Addr(), keys))
	h.save()
	return s
}

func (h *hubWorld) save() { h.writeConfig(strings.Join(h.tables, "")) }

const (
	allCapabilities = `{"roots":{},"sampling":{},"elicitation":{},"tasks":{"list":{}}}`
	modernMeta      = `"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":` + allCapabilities
)

// hubClient is an editor of either revision.
type hubClient struct {
	*editor
	modern   bool
	greeting string
}

func (h *hubWorld) start(modern bool, flags ...string) *hubClient {
	c := &hubClient{modern: modern, editor: h.connect(func(cmd *exec.Cmd) { cmd.Args = append([]string{cmd.Args[0], "connect", "--all"}, flags...) })}
	if modern {
		c.ask(0, "server/discover")
	} else {
		c.ask(0, "initialize", `"protocolVersion":"2025-06-18","capabilities":`+allCapabilities+`,"clientInfo":{"name":"test-editor","version":"1"}`)
		c.send(initialized)
	}
	c.greeting = c.next()
	return c
}

func (c *hubClient) ask(id any, method string, params ...string) {
	if c.modern && !strings.Contains(strings.Join(params, ""), `"_meta"`) {
		params = append(params, `"_meta":{`+modernMeta+`}`)
	}
	c.send(request(id, method, strings.Join(params, ",")))
}

func (c *hubClient) call(id any, tool string, more ...string) {
	c.ask(id, "tools/call", append([]string{`"name":"` + tool + `"`}, more...)...)
}

// meta is a request's _meta with one more member.
func (c *hubClient) meta(member string) string {
	if c.modern {
		member += "," + modernMeta
	}
	return `"_meta":{` + member + `}`
}

// listing asks for a list until its items have these values under key, since a busy machine may start a server late.
func (c *hubClient) listing(method, list, key string, want ...string) (line string) {
	c.w.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		c.ask(`"l"`, method)
		for line = c.next(); strings.HasSuffix(field(line, "method"), `list_changed"`); {
			line = c.next()
		}
		var items []json.RawMessage
		must(c.w.T, json.Unmarshal([]byte(field(line, "result", list)), &items))
		var got []string
		for _, item := range items {
			got = append(got, strings.Trim(field(string(item), key), `"`))
		}
		if slices.Equal(got, want) {
			return line
		} else if time.Now().After(deadline) {
			c.w.Fatalf("%s has %q in place of %q\n%s", method, got, want, &c.stderr)
		}
	}
}

func (c *hubClient) tools(want ...string) string {
	c.w.Helper()
	return c.listing("tools/list", "tools", "name", want...)
}

// reaches makes a whole call, which must be the next message that the server gets.
func (c *hubClient) reaches(s *spoke, public, own string) {
	c.w.Helper()
	c.call(`"w"`, public)
	c.w.sameText(field(s.answer("tools/call", done), "params", "name"), `"`+own+`"`)
	c.w.contains(c.next(), `"id":"w"`, `"done"`)
}

// subscribeToLists lets a client of 2026-07-28 hear of changes, as an older one always does.
func (c *hubClient) subscribeToLists() {
	if c.modern {
		c.ask(`"lists"`, "subscriptions/listen", `"notifications":{"toolsListChanged":true}`)
		c.take("notifications/subscriptions/acknowledged")
	}
}

func (w *world) sameText(got, want string) {
	w.Helper()
	if got != want {
		w.Fatalf("got\n%.1000s\nin place of\n%.1000s", got, want)
	}
}
