package session

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// state is what a session has settled with its client. A new process is told it, and the shim keeps it
// for the next daemon, which may be a later release: fields are only ever added.
type state struct {
	Version  int           `json:"version"`
	ID       string        `json:"id"`
	Client   string        `json:"client,omitempty"`
	Revision string        `json:"revision,omitempty"`
	Listing  guard.Listing `json:"listing"`

	// The params of the requests that the server accepted, byte for byte.
	Initialize    []byte            `json:"initialize,omitempty"`
	LogLevel      []byte            `json:"log_level,omitempty"`
	Subscriptions map[string][]byte `json:"subscriptions,omitempty"` // by URI

	Lists  map[string][]byte `json:"lists,omitempty"`  // by method, a digest of what the client was last given
	Rested bool              `json:"rested,omitempty"` // the next process may list other things than that

	AsksForRoots bool `json:"asks_for_roots,omitempty"` // its processes do, as they start

	ListedPrompts bool            `json:"listed_prompts,omitempty"`
	Initialized   bool            `json:"initialized,omitempty"`
	Acknowledged  map[string]bool `json:"acknowledged,omitempty"` // open subscriptions, by the client's id
	Asked         [][]byte        `json:"asked,omitempty"`        // ids that the client may still answer
}

const stateVersion = 1

func (s *Session) save() {
	s.saving.Lock()
	defer s.saving.Unlock()
	var saved []byte
	s.locked(func() {
		if s.unsaved {
			s.state.Version, s.state.Asked, s.unsaved = stateVersion, nil, false
			for _, q := range s.questions {
				s.state.Asked = append(s.state.Asked, q.clientID)
			}
			saved, _ = json.Marshal(&s.state) // plain data
		}
	})
	// The last state must not stand in for it: its list may have tools that are gone.
	if len(saved) > limits.MessageBytes {
		saved, _ = json.Marshal(s.state.bare())
		s.client.Stderr(fmt.Appendf(nil,
			"mcpguard: this session's state is over %d MiB. After a restart of the daemon, "+
				"reconnect the server in your editor.\n", limits.MessageBytes>>20))
	}
	if saved != nil {
		s.client.Save(saved)
	}
}

// bare has one page that is empty, by which every call is refused until the client lists again.
func (st *state) bare() state {
	return state{Version: stateVersion, ID: st.ID, Listing: guard.Listing{Pages: []guard.Page{{}}}}
}

func (s *Session) restore(saved []byte) {
	if err := json.Unmarshal(saved, &s.state); err != nil || s.state.Version != stateVersion {
		s.host.Log.Warn("cannot read a session's state", "server", s.origin.Server, "version", s.state.Version)
		s.state = s.state.bare()
	}
	for _, id := range s.state.Asked {
		q := &question{clientID: id}
		s.questions[mcp.Value{Raw: id}.Key()] = q
		s.withdrawQuestion(q)
	}
	s.callID = uint64(time.Now().UnixMicro()) // past every number that the last daemon gave
	s.supervisor.wanted = len(s.state.Subscriptions) > 0
}

// remember notes what an answered request has changed between client and server.
func (s *Session) remember(request, answer *mcp.Message) error {
	if answer.Failed() {
		return nil
	}
	if _, isList := mcp.Lists[request.Method]; isList {
		put(&s.state.Lists, request.Method, listDigest(s.state.Lists[request.Method], request, answer))
		s.unsaved = true
	}
	switch request.Method {
	case mcp.MethodListTools:
		page, err := guard.ReadPage(request, answer)
		if page != nil {
			_, err = s.state.Listing.Add(*page)
		}
		if err != nil {
			return err
		}
	case mcp.MethodListPrompts:
		s.state.ListedPrompts = true
	case mcp.MethodInitialize:
		s.state.Initialize = bytes.Clone(request.Params.Raw)
		revision, _ := answer.Result.Get("protocolVersion").Text()
		s.state.Revision = revision[:min(len(revision), 32)]
	case mcp.MethodSetLevel:
		s.state.LogLevel = bytes.Clone(request.Params.Raw)
	case mcp.MethodSubscribe:
		if len(s.state.Subscriptions) >= limits.Subscriptions {
			return fmt.Errorf("%w of %d subscribed resources", mcp.ErrTooLarge, limits.Subscriptions)
		}
		put(&s.state.Subscriptions, request.Params.Get("uri").Key(), bytes.Clone(request.Params.Raw))
	case mcp.MethodUnsubscribe:
		delete(s.state.Subscriptions, request.Params.Get("uri").Key())
	default:
		return nil
	}
	s.unsaved = true
	return nil
}

func (s *Session) rememberNotification(message *mcp.Message) {
	if message.Method == mcp.MethodInitialized {
		s.state.Initialized, s.unsaved = true, true
	}
}

// acknowledge reports whether this is the first acknowledgement of a subscription, and not a replay's.
func (s *Session) acknowledge(listen *request) bool {
	first := !listen.acknowledged
	listen.acknowledged = true
	if listen.line.Related == nil { // a stream of its own ends with the daemon, and is not sent again
		put(&s.state.Acknowledged, listen.message.ID.Key(), true)
		s.unsaved = true
	}
	return first
}
