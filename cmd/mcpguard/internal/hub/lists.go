package hub

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// kind is one of the lists.
type kind int

const (
	tools kind = iota
	prompts
	resources
	templates
	kinds
)

var lists = [kinds]struct{ method, identifier string }{
	tools:     {mcp.MethodListTools, "name"},
	prompts:   {mcp.MethodListPrompts, "name"},
	resources: {mcp.MethodListResources, "uri"},
	templates: {mcp.MethodListTemplates, "uriTemplate"},
}

func (k kind) key() string        { return mcp.Lists[lists[k].method].Items }
func (k kind) capability() string { return mcp.Lists[lists[k].method].Announced }

func (k kind) changed() string { return "notifications/" + k.capability() + "/list_changed" }

// shelf is one server's list of one kind.
type shelf struct {
	items   []mcp.Value
	since   time.Time // when the fetch that is under way began
	ended   time.Time
	again   bool // it has changed during that fetch
	late    bool // the last one failed or was slow, so nobody waits for the next
	trouble string
	pause   time.Duration // before the next
	timer   *time.Timer
}

// refresh fetches a list, unless that is under way. A server that has not greeted is asked to first.
func (h *hub) refresh(l *link, k kind) {
	if !l.open {
		k = tools
	}
	s := &l.shelves[k]
	if !s.since.IsZero() || h.links[l.name] != l || k != tools && !l.offers(k.capability()) && s.items == nil {
		return
	}
	if s.timer != nil {
		s.timer.Stop()
	}
	s.since, s.again, s.timer = time.Now(), false, nil
	open, greeting, who, starting := l.open, l.greeting, h.client, k == tools && s.ended.IsZero()
	go func() {
		var (
			items []mcp.Value
			err   error
		)
		ended := func(error) {}
		if starting {
			ended = h.timeStart(l.name)
		}
		if !open {
			greeting, err = l.session.Open(h.ctx, who)
			if err == nil {
				h.locked(func() { h.greeted(l, greeting) })
			}
		}
		if err == nil {
			items, err = fetch(h.ctx, l.session, greeting, k)
		}
		ended(err)
		h.locked(func() { h.fetched(l, k, items, err) })
	}()
}

func fetch(ctx context.Context, session *connect.Session, greeting connect.Greeting, k kind) ([]mcp.Value, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limits.OwnRequest,
		fmt.Errorf("it gave no list in %v", limits.OwnRequest))
	defer cancel()
	items, err := session.List(ctx, greeting, lists[k].method)
	if errors.Is(err, connect.ErrNoMethod) || err != nil && !greeting.Capability(k.capability()).Present() {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return items, nil
}

func (h *hub) fetched(l *link, k kind, items []mcp.Value, err error) {
	s := &l.shelves[k]
	s.late, s.since, s.ended = err != nil || time.Since(s.since) > limits.HubList, time.Time{}, time.Now()
	if h.links[l.name] != l || h.closing && len(h.waiters) == 0 {
		return
	}
	if h.stock(l, k, items) {
		s.pause = 0
	}
	if err == nil {
		s.trouble = ""
		if k == tools && l.listen == 0 {
			h.relisten(l)
		}
		if s.again {
			h.later(l, k, 0)
		}
		return
	}
	if err.Error() != s.trouble {
		s.trouble = err.Error()
		h.say("the %s of %s are left out for now: %v", k.capability(), l.name, err)
	}
	if !l.prompts {
		h.later(l, k, time.Second)
	}
}

// stock replaces a shelf's items, and reports whether that is a change.
func (h *hub) stock(l *link, k kind, items []mcp.Value) bool {
	changed := !slices.EqualFunc(l.shelves[k].items, items, func(a, b mcp.Value) bool {
		return bytes.Equal(a.Raw, b.Raw)
	})
	l.shelves[k].items = items
	h.views[k].stale = h.views[k].stale || changed && (k != tools || !h.search)
	return changed
}

// later fetches a list again, each time after twice the pause: a server may be down for good, or
// announce a change at every listing.
func (h *hub) later(l *link, k kind, least time.Duration) {
	s := &l.shelves[k]
	if s.timer != nil {
		return
	}
	wait := max(s.pause, least)
	s.pause = min(max(2*wait, 50*time.Millisecond), limits.HubRetry)
	s.timer = time.AfterFunc(wait, func() {
		awake := h.daemonRuns()
		h.locked(func() {
			s.timer = nil
			if awake {
				h.refresh(l, k)
			} else if h.links[l.name] == l {
				h.later(l, k, time.Second)
			}
		})
	})
}

// outdated acts on a server's word that a list has changed.
func (h *hub) outdated(l *link, k kind) {
	switch s := &l.shelves[k]; {
	case k != tools && !h.views[k].wanted:
	case !s.since.IsZero():
		s.again = true
	case time.Since(s.ended) > time.Second: // no echo of the last fetch
		s.pause = 0
		h.refresh(l, k)
	default:
		h.later(l, k, 0)
	}
}

// recent is how old a list may be that the client has not asked for, if its server has announced no change.
const recent = time.Minute

// fresh fetches the lists that are over age, and runs then once each server has given them, has failed or is overdue.
func (h *hub) fresh(c *call, wanted []kind, age time.Duration, then func()) {
	for _, k := range wanted {
		h.views[k].wanted = true
		for _, l := range h.links {
			if s := l.shelves[k]; time.Since(s.ended) >= age || s.timer != nil {
				h.refresh(l, k)
			}
		}
	}
	// A client that lists again, or has subscribed to changes, can be told of a server later.
	first := !h.views[wanted[0]].listed && !h.anyCall(func(c *call) bool { return c.hears(wanted[0]) })
	latest := time.Now().Add(limits.HubList)
	if first {
		latest = time.Now().Add(limits.HubStart)
	}
	h.await(c, func() (until time.Time) {
		for _, l := range h.links {
			for _, k := range wanted {
				if !l.open {
					k = tools
				}
				if due := l.shelves[k].since.Add(l.patience(k, first)); due.After(until) {
					until = due
				}
			}
		}
		if until.After(latest) {
			return latest
		}
		return until
	}, then)
}

const (
	separator  = "__"
	digestMark = "--"
	suffixSize = len(digestMark) + 8
)

// publicName is what the client calls a server's tool or prompt. It depends on nothing else, so it is
// the same in every run. The server's part has no separator and does not end in '_', so the first
// separator is always the hub's.
func publicName(server, name string) string {
	prefix := serverPart(server) + separator
	return prefix + part(name, safe(name), limits.HubName-len(prefix))
}

func serverPart(server string) string {
	words := strings.FieldsFunc(safe(server), func(r rune) bool { return r == '_' })
	return part(server, strings.Join(words, "_"), limits.HubServerName)
}

// part is name where that can stand, and otherwise its readable form with a digest. A name that only
// looks as if it had a digest gets one too, so that it cannot pass for another.
func part(name, readable string, room int) string {
	mimics := len(name) >= suffixSize && strings.HasPrefix(name[len(name)-suffixSize:], digestMark)
	if name == readable && name != "" && len(name) <= room && !mimics {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return readable[:min(len(readable), room-suffixSize)] + digestMark +
		strings.ToLower(base32.StdEncoding.EncodeToString(sum[:5]))
}

// safe keeps to the characters that every model's API takes in a name.
func safe(name string) string {
	return strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '-' {
			return r
		}
		return '_'
	}, name)
}
