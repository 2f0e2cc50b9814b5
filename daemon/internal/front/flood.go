package front

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// strangers bounds the connections that have shown no token. The oldest makes room, so a flood of
// them cannot keep out a client that sends its request at once.
type strangers struct {
	mu    sync.Mutex
	conns []net.Conn
}

type connKey struct{}

func (s *strangers) arrive(ctx context.Context, conn net.Conn) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.conns = append(s.conns, conn); len(s.conns) > limits.Strangers {
		_ = s.conns[0].Close()
		s.conns = slices.Delete(s.conns, 0, 1)
	}
	return context.WithValue(ctx, connKey{}, conn)
}

func (s *strangers) admit(ctx context.Context) {
	conn, _ := ctx.Value(connKey{}).(net.Conn)
	s.forget(conn)
}

func (s *strangers) watch(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		s.forget(conn)
	}
}

func (s *strangers) forget(conn net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.conns = slices.DeleteFunc(s.conns, func(other net.Conn) bool { return other == conn })
}

// tally counts the requests turned away, in bounded memory, and picks the few that are recorded.
type tally struct {
	mu       sync.Mutex
	byOrigin map[string]control.Refused
	minute   time.Time
	recorded int
	skipped  int
}

// count never looks at the URL, which may hold a token.
func (t *tally) count(r *http.Request, reason string, now time.Time) (record audit.Record, keep bool) {
	origin := r.Header.Get("Origin")
	if origin == "" && reason == "foreign_host" {
		origin = "http://" + r.Host
	}
	origin = strings.Clone(textutil.Line(cmp.Or(origin, "none"), 100))
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byOrigin == nil {
		t.byOrigin = map[string]control.Refused{}
	}
	key := origin
	if _, known := t.byOrigin[key]; !known && len(t.byOrigin) >= limits.Origins {
		key = "other"
	}
	t.byOrigin[key] = control.Refused{Origin: key, Count: t.byOrigin[key].Count + 1, Reason: reason, Last: now}

	if now.Sub(t.minute) > time.Minute {
		t.minute, t.recorded = now, 0
	}
	if t.recorded == limits.DoorRecords {
		t.skipped++
		return audit.Record{}, false
	}
	detail := reason + ", origin " + origin
	if t.skipped > 0 {
		detail += fmt.Sprintf(" (after %d that were only counted)", t.skipped)
	}
	t.recorded, t.skipped = t.recorded+1, 0
	return audit.Record{Event: "http_refused", Detail: detail}, true
}

func (t *tally) all() []control.Refused {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.SortedFunc(maps.Values(t.byOrigin), func(a, b control.Refused) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Origin, b.Origin))
	})
}
