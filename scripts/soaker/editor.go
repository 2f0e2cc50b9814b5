package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A wire carries one session's messages.
type wire interface {
	// ask returns the answer to a request. If cancel fires first, it withdraws the request.
	ask(m message, cancel <-chan time.Time) ([]byte, error)
	tell(m message)
	close()
}

type message struct {
	id                   int64 // zero for a notification
	method, tool, params string
}

func (m message) bytes() []byte {
	id := ""
	if m.id != 0 {
		id = fmt.Sprintf(`"id":%d,`, m.id)
	}
	return fmt.Appendf(nil, `{"jsonrpc":"2.0",%s"method":%q,"params":{%s}}`+"\n", id, m.method, m.params)
}

func cancellation(m message) message {
	return message{method: "notifications/cancelled", params: fmt.Sprint(`"requestId":`, m.id)}
}

// The two excuses for a request with no answer.
var (
	errCancelled = errors.New("cancelled")
	errCut       = errors.New("the client's own connection was ended on purpose")
)

// editor is one session's client, with several calls in flight. Every editor counts its ids from one.
type editor struct {
	*soak
	name, server string
	front        front
	modern       bool
	lastID       atomic.Int64

	using sync.RWMutex // whoever holds it alone has no call in flight, and may replace the wire
	wire  wire
}

// A front is how an editor reaches its server.
type front int

const (
	byShim front = iota
	byHTTP
	byHub
	behindWall // a shim under `run`
	fronts
)

const callsInFlight = 3

// newEditor makes the i-th. 24 in a row have every mix of server and front, and 48 have each in both revisions.
func (s *soak) newEditor(i int) *editor {
	row := i / len(servers)
	e := &editor{
		soak: s, name: fmt.Sprint("editor", i), server: servers[i%len(servers)], front: front(row) % fronts,
		modern: (i+row+row/int(fronts))%2 == 1,
	}
	e.open()
	for worker := range callsInFlight {
		random := rand.New(rand.NewPCG(s.seed, uint64(i*callsInFlight+worker))) //nolint:gosec // seeded to repeat
		s.working.Go(func() { e.work(random) })
	}
	return e
}

func (e *editor) open() {
	if e.front == byHTTP {
		e.wire = e.newToken()
	} else {
		e.wire = e.newShim()
	}
	e.await(e.name+" to open a session", func() bool {
		if e.modern {
			return e.succeeds("server/discover", "") && e.succeeds("tools/list", "")
		}
		if !e.succeeds("initialize",
			`"protocolVersion":"`+legacyVersion+`","capabilities":{},"clientInfo":{"name":"soak","version":"1"}`) {
			return false
		}
		e.wire.tell(message{method: "notifications/initialized"})
		return e.succeeds("tools/list", "")
	})
}

func (e *editor) close() { e.wire.close() }

func (e *editor) request(method, tool, params string) message {
	if e.modern {
		params = strings.TrimPrefix(params+`,"_meta":{"io.modelcontextprotocol/protocolVersion":"`+modernVersion+
			`","io.modelcontextprotocol/clientCapabilities":{},"io.modelcontextprotocol/clientInfo":{"name":"soak","version":"1"}}`, ",")
	}
	return message{e.lastID.Add(1), method, tool, params}
}

type marker struct {
	Refusal struct{ Reason string } `json:"mcpguard/refusal"`
}

type answer struct {
	ID     int64
	Error  *struct{ Data marker }
	Result struct {
		Content []struct{ Text string }
		Meta    marker `json:"_meta"`
	}
}

func (e *editor) ask(m message, cancel <-chan time.Time) (a answer, err error) {
	raw, err := e.wire.ask(m, cancel)
	if err == nil && (json.Unmarshal(raw, &a) != nil || a.ID != m.id) {
		err = fmt.Errorf("got %.300s", raw)
	}
	if err != nil && !errors.Is(err, errCancelled) && !errors.Is(err, errCut) {
		e.ledger.fail("a request did not get its answer", "%s: %s: %v", e.name, m.bytes(), err)
	}
	return a, err
}

func (e *editor) succeeds(method, params string) bool {
	a, err := e.ask(e.request(method, "", params), nil)
	return err == nil && a.Error == nil
}

// mix has each tool as often as it is called. "foreign" is echo with an argument that a rule refuses.
var mix = strings.Fields(strings.Repeat("echo ", 30) + strings.Repeat("slow revocable editable ", 4) +
	"large fail secret api hidden unlisted foreign")

func (e *editor) work(random *rand.Rand) {
	for !e.over.Load() {
		if !e.ledger.mayCall() {
			time.Sleep(20 * time.Millisecond)
			continue
		}
		e.using.RLock()
		tool := mix[random.IntN(len(mix))]
		if random.IntN(300) == 0 { // the user is slow
			tool = "asking"
		}
		result := e.call(tool, random.IntN(40) == 0 || tool == "slow" && random.IntN(4) == 0)
		if random.IntN(200) == 0 || result == "unlisted" && tool != "hidden" && tool != "unlisted" {
			e.succeeds("tools/list", "")
		}
		e.using.RUnlock()
		if result == cut || result == "unavailable" { // or a session that is down would use up the calls
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// call makes the next call, and enters in the ledger what came of it.
func (e *editor) call(tool string, impatient bool) outcome {
	n, name, owner := e.ledger.begin(tool), tool, "us"
	if tool == "foreign" {
		name, owner = "echo", "them"
	}
	var cancel <-chan time.Time
	if impatient {
		cancel = time.After(time.Duration(n%8) * 300 * time.Microsecond)
	}
	revoked, hidden, gone := e.toolRevoked.Load(), e.toolHidden.Load(), e.serverRevoked.Load()
	listed := name
	if e.front == byHub {
		listed = e.server + "__" + name
	}
	a, err := e.ask(e.request("tools/call", listed, fmt.Sprintf(`"name":%q,"arguments":{"n":%d,"owner":%q}`, listed, n,
		owner)), cancel)
	forbidden := tool == "hidden" || tool == "unlisted" || tool == "foreign" || tool == "asking" && n%2 == 1 ||
		err == nil && (tool == "editable" && e.toolHidden.openSince(hidden) ||
			e.server == eagerServer && (tool == "revocable" && e.toolRevoked.openSince(revoked) ||
				e.serverRevoked.openSince(gone)))

	result := outcome(a.Result.Meta.Refusal.Reason)
	if a.Error != nil {
		result = outcome(a.Error.Data.Refusal.Reason)
	}
	switch {
	case errors.Is(err, errCancelled):
		result = cancelled
	case err != nil:
		result = cut
	case result == "revoked" && len(a.Result.Content) == 1 &&
		strings.Contains(a.Result.Content[0].Text, "may or may not have run"):
		result = unknown
	case result == "":
		result = answered
		want := answerTo(name, n, "")
		if got := a.Result.Content; len(got) != 1 || !strings.HasPrefix(got[0].Text, want) ||
			tool != "secret" && got[0].Text != want {
			e.ledger.fail("a call got another's answer", "%s: %s %d got %.200s", e.name, tool, n, fmt.Sprint(a))
		} else if e.leaks([]byte(got[0].Text)) {
			e.ledger.fail("a secret came back", "%s: call %d", e.name, n)
		}
	}
	e.ledger.end(n, result, forbidden)
	return result
}

// ownsItsServer is false where status cannot show that: a hub has many, and `run` names its agent itself.
func (e *editor) ownsItsServer() bool { return e.front == byShim || e.front == byHTTP }
