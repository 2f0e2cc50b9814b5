package hub

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// link is the session with one server.
type link struct {
	name     string
	session  *connect.Session
	open     bool // it has greeted
	greeting connect.Greeting
	shelves  [kinds]shelf
	prompts  bool // a start runs a secret's command, which may ask the user
	wasLate  bool // in an earlier run

	watched   map[string]int // URIs, with how many subscriptions name each
	listen    int            // the id of the hub's subscription, if the server has no handshake
	rewatch   bool           // that subscription lacks a change to watched
	unasked   []*question    // that wait for the handshake, or for a call to carry them
	owedRoots bool           // the server gave up on such a question
}

func (l *link) modern() bool { return l.greeting.Meta != nil }

func (l *link) offers(capability string) bool { return l.greeting.Capability(capability).Present() }

// tell sends a request whose answer is of no use.
func (l *link) tell(method string, params []byte) {
	l.session.Request(method, params, func(*mcp.Message) {})
}

func (h *hub) sorted() []*link {
	var links []*link
	for _, name := range slices.Sorted(maps.Keys(h.links)) {
		links = append(links, h.links[name])
	}
	return links
}

// follow reads the config, and takes up every later change to it or to what is revoked.
func (h *hub) follow() {
	load := func() *config.Config {
		cfg, problem := config.InForce(h.home)
		if problem != nil {
			h.say("%v", problem)
		}
		return cfg
	}
	h.config = load()
	firstConfig, firstRevoked := true, true
	go config.Watch(h.ctx, h.home.Config(), func() {
		cfg, awake := load(), !firstConfig && h.daemonRuns()
		firstConfig = false
		h.locked(func() {
			was := h.config
			h.config = cfg
			h.reconcile(was)
			h.refreshAll(awake)
		})
	})
	go config.Watch(h.ctx, h.home.State("revoked.json"), func() {
		awake := !firstRevoked
		firstRevoked = false
		h.locked(func() { h.refreshAll(awake) })
	})
}

// daemonRuns keeps the hub from starting, on its own, a daemon that the user has stopped.
func (h *hub) daemonRuns() bool {
	daemon, err := control.Dial(h.home)
	if err == nil {
		_ = daemon.Close()
	}
	return err == nil
}

func (h *hub) refreshAll(awake bool) {
	for _, l := range h.links {
		for k := range kinds {
			if awake && (k == tools || h.views[k].wanted) {
				h.refresh(l, k)
			}
		}
	}
}

// reconcile makes the sessions those that the config asks for.
func (h *hub) reconcile(was *config.Config) {
	if h.client.Info == nil || h.closing {
		return
	}
	for name, l := range h.links {
		if !h.serves(h.config.Servers[name]) {
			h.drop(l)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(h.config.Servers)) {
		server, old := h.config.Servers[name], h.links[name]
		// Another command may speak another revision. A session that is in use is the daemon's to restart.
		if old != nil && (h.config.SameLaunch(was, name) || h.inUse(old)) || !h.serves(server) {
			continue
		}
		l := h.connect(server)
		if old != nil {
			old.session.Input.Close()
			for k := range kinds {
				l.shelves[k].items = old.shelves[k].items
			}
		}
		h.links[name] = l
		h.views[tools].stale = h.views[tools].stale || h.search && old == nil // the search tool names the servers
		h.refresh(l, tools)
	}
}

func (h *hub) serves(server *config.Server) bool {
	if server == nil || server.ByName || !server.Serves(string(h.origin.Cwd)) {
		return false
	}
	if server.ArgSlots() > 0 && !h.leftOut[server.Name] {
		h.leftOut[server.Name] = true
		h.say("left out %s, which needs arguments; give it an entry of its own: mcpguard connect %[1]s -- ARG",
			server.Name)
	}
	return server.ArgSlots() == 0
}

func (h *hub) inUse(l *link) bool {
	return len(l.watched) > 0 || h.anyCall(func(c *call) bool { return c.link == l })
}

func (h *hub) connect(server *config.Server) *link {
	l := &link{name: server.Name, wasLate: h.wasLate(server.Name), watched: map[string]int{}}
	l.prompts = slices.ContainsFunc(server.SecretNames(), func(name string) bool {
		return h.config.Secrets[name].Command != nil
	})
	origin := h.origin
	origin.Server = l.name
	l.session = connect.Start(h.ctx, h.home, &origin, h.stderr, func(message *mcp.Message) {
		h.fromServer(func() { h.hear(l, message) })
	})
	h.working.Go(func() { <-l.session.Done })
	return l
}

// drop ends a session. The daemon answers the calls that it has.
func (h *hub) drop(l *link) {
	delete(h.links, l.name)
	l.session.Input.Close()
	for k := range kinds {
		h.stock(l, k, nil)
	}
	h.views[tools].stale = h.views[tools].stale || h.search
}

// greeted brings a server that has just answered to where the others are.
func (h *hub) greeted(l *link, greeting connect.Greeting) {
	l.open, l.greeting = true, greeting
	h.setLevel(l)
	for k := range kinds {
		if k != tools && h.views[k].wanted {
			h.refresh(l, k)
		}
	}
}

func (h *hub) setLevel(l *link) {
	if h.logLevel != nil && !l.modern() && l.offers("logging") {
		l.tell(mcp.MethodSetLevel, object(field{"level", h.logLevel}))
	}
}

// Some editors list only once, so a first list should wait for a slow server, but not for one that
// hangs. Only time tells the two apart, so a hub leaves what it has learnt to the next: an empty
// file for each server whose last start was too slow.

func (h *hub) lateMark(server string) string { return filepath.Join(h.home.State("late"), server) }

func (h *hub) wasLate(server string) bool {
	_, err := os.Stat(h.lateMark(server))
	return err == nil
}

// timeStart marks a server early, since an editor may not let the hub live to the end of the wait.
// A mark that cannot be written or removed costs only time.
func (h *hub) timeStart(server string) (ended func(error)) {
	began, marked := time.Now(), make(chan struct{})
	timer := time.AfterFunc(limits.HubList, func() {
		defer close(marked)
		_ = disk.Write(h.lateMark(server), nil)
		h.say("%s has not answered in %v; it joins when it does", server, limits.HubList)
	})
	return func(err error) {
		if !timer.Stop() {
			<-marked
		}
		if err == nil && time.Since(began) < limits.HubStart {
			_ = os.Remove(h.lateMark(server))
		}
	}
}

// patience is how long a list waits for a server's fetch, from when that began.
func (l *link) patience(k kind, first bool) time.Duration {
	switch starting := l.shelves[tools].ended.IsZero(); {
	case l.shelves[k].late:
		return 0
	case starting && l.wasLate:
		return limits.HubGreeting
	case starting && first:
		return limits.HubStart
	}
	return limits.HubList
}
