package front

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// stateless is the key of a token's own session, which requests of revision 2026-07-28 share.
const stateless = "stateless"

// errGone means that the token or the session ended while the request was on its way.
var errGone = errors.New("the session has ended")

// holder is whoever holds one token, and the sessions under it.
type holder struct {
	host   *session.Host
	token  control.Token
	origin control.Origin
	folder string

	requests, bodyBytes atomic.Int64

	mu     sync.Mutex
	visits map[string]*visit // by key; nil once the token has ended
}

// newHolder finds the sessions that an earlier daemon saved. env adds to the token's environment.
func (w *Web) newHolder(token control.Token, env []string) *holder {
	h := &holder{host: w.host, token: token, origin: token.Origin, visits: map[string]*visit{}}
	h.origin.Env, h.folder = slices.Concat(h.origin.Env, control.Texts(env)), filepath.Join(w.savedSessions(), token.ID)
	files, _ := os.ReadDir(h.folder)
	for _, file := range files {
		key, saved := strings.CutSuffix(file.Name(), ".json")
		if info, err := file.Info(); saved && err == nil {
			h.visits[key] = h.newVisit(key, info.ModTime())
		}
	}
	return h
}

// sessionKey stands for an Mcp-Session-Id, and is safe as a file name whatever the client sent.
func sessionKey(id string) string {
	sum := sha256.Sum256([]byte(id))
	return hex.EncodeToString(sum[:16])
}

// find fails with errGone once the token has ended here, which says nothing of the session.
func (h *holder) find(key string) (*visit, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch {
	case h.visits == nil:
		return nil, errGone
	case h.visits[key] != nil:
	case key == stateless:
		h.visits[key] = h.newVisit(key, time.Now())
	default:
		return nil, errors.New("this token has no such session; send initialize to open a new one")
	}
	return h.visits[key], nil
}

// begin makes a legacy session, which counts as busy until greeted. At the limit, an idle one makes room.
func (h *holder) begin() (id string, v *visit, err error) {
	id = rand.Text()
	v = h.newVisit(sessionKey(id), time.Now())
	v.greeting = true
	h.mu.Lock()
	evicted, err := h.makeRoom()
	if err == nil {
		h.visits[v.key] = v
	}
	h.mu.Unlock()
	if evicted != nil {
		evicted.end(errors.New("the session was idle, and made room for a new one"), true)
	}
	return id, v, err
}

func (h *holder) makeRoom() (evicted *visit, err error) {
	if h.visits == nil {
		return nil, errGone
	}
	var sessions int
	var oldest time.Time
	for key, v := range h.visits {
		if key == stateless {
			continue
		}
		sessions++
		if since, idle := v.idleSince(); idle && (evicted == nil || since.Before(oldest)) {
			evicted, oldest = v, since
		}
	}
	switch {
	case sessions < limits.TokenSessions:
		return nil, nil
	case evicted == nil:
		return nil, fmt.Errorf("this token has its limit of %d sessions, all busy; end one, or use another token",
			limits.TokenSessions)
	}
	delete(h.visits, evicted.key)
	return evicted, nil
}

// drop ends one session for good.
func (h *holder) drop(v *visit, cause error) {
	h.mu.Lock()
	delete(h.visits, v.key)
	h.mu.Unlock()
	v.end(cause, true)
}

func (h *holder) allVisits() []*visit {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.visits))
}

// end returns when every stream and process of the token has ended.
func (h *holder) end(cause error, forGood bool) {
	h.mu.Lock()
	visits := h.visits
	h.visits = nil
	h.mu.Unlock()
	var ending sync.WaitGroup
	for _, v := range visits {
		ending.Go(func() { v.end(cause, forGood) })
	}
	ending.Wait()
	if forGood {
		_ = os.RemoveAll(h.folder)
	}
}
