package lazy

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// ErrNoRecord is why a Player takes no more: the server itself is needed.
var ErrNoRecord = fmt.Errorf("%w, since only the server can answer it", mcp.ErrNotSent)

// Player is an mcp.Conn that answers from the records, in place of a server that has not been started.
type Player struct {
	shelf          *Shelf
	server, launch string
	initialize     []byte
	answers        chan []byte
	closed         chan struct{}
}

// Play starts a Player for a client whose handshake, if it has had one, had the params initialize.
func (s *Shelf) Play(server, launch string, initialize []byte) *Player {
	return &Player{s, server, launch, initialize, make(chan []byte), make(chan struct{})}
}

// Playable reports whether a message may need no server. A Player is given no other.
func Playable(message *mcp.Message) bool {
	if message.Kind == mcp.Notification { // the next process will ask for the roots as they are then
		return message.Method == mcp.MethodInitialized || message.Method == "notifications/roots/list_changed"
	}
	return message.Opens() && (message.Method != mcp.MethodListen || OnlyLists(message))
}

// OnlyLists reports whether a subscription asks for nothing that a resting server would miss.
func OnlyLists(listen *mcp.Message) bool {
	wanted := listen.Params.Get("notifications").Object()
	return wanted.Raw != nil && !slices.ContainsFunc(wanted.Members, func(m mcp.Member) bool {
		return !strings.HasSuffix(m.Name(), "ListChanged") && m.Present() && string(m.Raw) != "[]"
	})
}

func (p *Player) Read() ([]byte, error) {
	select {
	case answer := <-p.answers:
		return answer, nil
	case <-p.closed:
		return nil, io.EOF
	}
}

func (p *Player) Write(message *mcp.Message) error {
	if message.Kind != mcp.Request {
		return nil
	}
	answer := p.answer(message)
	if answer == nil {
		return ErrNoRecord
	}
	select {
	case p.answers <- answer:
	case <-p.closed:
	}
	return nil
}

// Close is due once.
func (p *Player) Close() error {
	close(p.closed)
	return nil
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

func (p *Player) answer(request *mcp.Message) []byte {
	level, _ := request.Params.Get("level").Text()
	switch {
	case request.Method == mcp.MethodListen:
		return p.acknowledge(request)
	case request.Method == mcp.MethodPing, request.Method == mcp.MethodSetLevel && slices.Contains(logLevels, level):
		if p.initialize == nil || request.Modern() {
			return nil
		}
		return wire.Result(request.ID.Raw, []byte("{}"))
	}
	answer := p.recorded(request, request.Method)
	if answer == nil {
		return nil
	}
	answer, err := answer.With(answer.ID, request.ID.Raw)
	if err != nil {
		return nil
	}
	if request.Method == mcp.MethodInitialize {
		p.initialize = bytes.Clone(request.Params.Raw)
	}
	return answer.Raw
}

// recorded is what the server answered when a client like this one last sent it method, or nil.
func (p *Player) recorded(request *mcp.Message, method string) *mcp.Message {
	like := *request
	if method != request.Method {
		notMeta := func(m mcp.Member) bool { return m.Name() != "_meta" }
		like.Method, like.Params.Members = method, slices.DeleteFunc(slices.Clone(like.Params.Members), notMeta)
	}
	key, recordable := keyOf(p.server, p.launch, &like, p.initialize)
	if !recordable {
		return nil
	}
	pages, _ := p.shelf.Get(key)
	for _, page := range pages {
		if page.Cursor != like.Params.Get("cursor").Key() {
			continue
		}
		answer, err := mcp.Parse(page.Answer)
		if err == nil && answer.Kind == mcp.Response && answer.ID.Present() && !perishable(method, answer) {
			return answer
		}
	}
	return nil
}

// acknowledge opens a subscription to list changes, if the server is known to speak its revision.
func (p *Player) acknowledge(listen *mcp.Message) []byte {
	discovered := p.recorded(listen, mcp.MethodDiscover)
	evidence := cmp.Or(discovered, p.recorded(listen, mcp.MethodListTools))
	if evidence == nil || evidence.Failed() || !listen.Modern() {
		return nil
	}
	var agreed []string
	for _, list := range []string{"tools", "prompts", "resources"} {
		offered := discovered == nil ||
			discovered.Result.Get("capabilities").Object().Get(list).Object().Get("listChanged").True()
		if offered && listen.WantsChanges(list) {
			agreed = append(agreed, `"`+list+`ListChanged":true`)
		}
	}
	return wire.Notification(mcp.MethodAcknowledged, fmt.Appendf(nil, `{"_meta":{%q:%s},"notifications":{%s}}`,
		mcp.MetaSubscription, listen.ID.Raw, strings.Join(agreed, ",")))
}
