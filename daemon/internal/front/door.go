package front

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/mcp"
)

// door decides who gets in, before a byte of the body is read. It is the only handler, so no route can
// be open by mistake.
func (w *Web) door(out http.ResponseWriter, r *http.Request) {
	header := out.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	if headerBytes(r) > limits.HeaderBytes {
		hangUpAfter(out)
		fail(out, http.StatusRequestHeaderFieldsTooLarge,
			fmt.Sprintf("the headers are over %d KiB", limits.HeaderBytes>>10))
		return
	}
	if err := auth.CheckOrigin(r, w.host.Config().AllowOrigins); errors.Is(err, auth.ErrForeignHost) {
		w.turnAway(out, r, http.StatusForbidden, "foreign_host",
			err.Error()+"; use the address that `mcpguard token new` prints")
		return
	} else if err != nil {
		w.turnAway(out, r, http.StatusForbidden, "foreign_origin",
			err.Error()+"; add it to the config if you trust that page")
		return
	}
	if allowCORS(header, r) {
		out.WriteHeader(http.StatusNoContent)
		return
	}
	if r.ContentLength != 0 && !isJSON(r.Header) {
		w.turnAway(out, r, http.StatusUnsupportedMediaType, "not_json",
			"a body must be "+jsonType+", in UTF-8 and not compressed")
		return
	}
	w.mu.RLock()
	h := w.holders[auth.BearerHash(r)]
	w.mu.RUnlock()
	server, isEndpoint := strings.CutPrefix(strings.TrimSuffix(r.URL.Path, "/"), endpointPrefix)
	if h == nil || h.token.Expired() || isEndpoint && server != h.origin.Server {
		// With metadata here, editors would start an OAuth login that leads nowhere.
		header.Set("Www-Authenticate", `Bearer realm="mcpguard"`)
		w.turnAway(out, r, http.StatusUnauthorized, "no_token",
			"this needs a live token for this server, as `Authorization: Bearer …`; make one with "+
				"`mcpguard token new SERVER`")
		return
	}
	w.strangers.admit(r.Context())
	if r.ContentLength != 0 && (!isEndpoint || r.Method != http.MethodPost) {
		hangUpAfter(out)
	}
	if !isEndpoint {
		fail(out, http.StatusNotFound, "this token's endpoint is "+endpointPrefix+h.origin.Server)
		return
	}
	h.serve(out, r)
}

// headerBytes counts exactly, where net/http lets a few KiB more than its limit pass.
func headerBytes(r *http.Request) int {
	size := len(r.RequestURI) + len(r.Host)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(": \r\n") + len(value)
		}
	}
	return size
}

// allowCORS lets a page of allow_origins read the response, and reports whether this is its preflight,
// which browsers send without the token.
func allowCORS(header http.Header, r *http.Request) (preflight bool) {
	origin := r.Header.Get("Origin")
	if origin == "" || strings.EqualFold(origin, "http://"+r.Host) {
		return false
	}
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", mirror.SessionID)
	header.Set("Vary", "Origin")
	if r.Method != http.MethodOptions || r.Header.Get("Access-Control-Request-Method") == "" || r.ContentLength != 0 {
		return false
	}
	header.Set("Access-Control-Allow-Methods", methods)
	// Mcp-Param-* cannot be listed.
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	header.Set("Access-Control-Allow-Private-Network", "true")
	return true
}

// isJSON shuts out what a page may send without a preflight: forms and plain text.
func isJSON(header http.Header) bool {
	types := header.Values("Content-Type")
	if len(types) != 1 || header.Get("Content-Encoding") != "" {
		return false
	}
	if types[0] == jsonType {
		return true
	}
	media, params, err := mime.ParseMediaType(types[0])
	return err == nil && media == jsonType && (params["charset"] == "" || strings.EqualFold(params["charset"], "utf-8"))
}

func (w *Web) turnAway(out http.ResponseWriter, r *http.Request, status int, reason, text string) {
	if record, ok := w.refused.count(r, reason, time.Now()); ok {
		record.Detail = w.host.Secrets.Text(record.Detail)
		_ = w.host.Record(record)
	}
	hangUpAfter(out)
	fail(out, status, text)
}

// hangUpAfter keeps the server from waiting for the rest of a body that nobody will read.
func hangUpAfter(out http.ResponseWriter) {
	out.Header().Set("Connection", "close")
	_ = http.NewResponseController(out).SetReadDeadline(time.Now().Add(time.Second))
}

// fail answers a request that has no JSON-RPC id, or none that was read.
func fail(out http.ResponseWriter, status int, text string) {
	type rpcError struct {
		Code    int    `json:"code"`
		Message string `json:"message"`
	}
	out.Header().Set("Content-Type", jsonType)
	out.WriteHeader(status)
	_ = json.NewEncoder(out).Encode(struct {
		JSONRPC string   `json:"jsonrpc"`
		Error   rpcError `json:"error"`
	}{"2.0", rpcError{mcp.CodeInvalidRequest, "mcpguard: " + text}})
}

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
	s.conns = append(s.conns, conn)
	if len(s.conns) > limits.Strangers {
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
