// Package hub offers every server through one entry. It is a client of ordinary guarded sessions, one
// a server, so it can do nothing that `connect NAME` could not.
//
// One lock covers all its state. Nothing blocks under it: what is sent is queued.
package hub

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

type hub struct {
	ctx       context.Context
	home      home.Dir
	origin    control.Origin
	search    bool
	stderr    io.Writer
	out, log  *connect.Queue
	working   sync.WaitGroup // sessions, and refusals on their way to the log
	recording sync.Mutex     // they go one at a time

	mu        sync.Mutex
	config    *config.Config
	client    connect.Identity // zero until its first request, which starts the sessions
	modern    bool             // it has no handshake, and takes no requests
	askable   bool             // its handshake is over, so it takes them
	logLevel  []byte
	closing   bool
	links     map[string]*link
	leftOut   map[string]bool
	views     [kinds]view
	owners    owners
	waiters   []*waiter
	calls     map[string]*call // by the client's id, or by requestState while the client gathers input
	held      int              // bytes in them
	questions map[string]*question
	lastCall  int
	lastAsked int
}

// Run serves the client on stdin and stdout until it closes either. origin names no server.
func Run(
	ctx context.Context, dir home.Dir, origin *control.Origin, search bool, stdin io.Reader, stdout, stderr io.Writer,
) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	h := &hub{
		ctx: ctx, home: dir, origin: *origin, search: search, stderr: stderr, out: connect.NewQueue(),
		log:   connect.NewQueue(),
		links: map[string]*link{}, leftOut: map[string]bool{}, owners: owners{}, calls: map[string]*call{},
		questions: map[string]*question{},
	}
	written, logged := drain(stdout, h.out), drain(stderr, h.log)
	h.follow()
	go func() {
		h.read(mcp.NewReader(stdin))
		h.working.Wait()
		h.out.Close()
	}()
	select {
	case <-written:
	case <-ctx.Done():
	}
	h.log.Close()
	select {
	case <-logged:
	case <-time.After(time.Second): // an editor need not read stderr
	}
	return nil
}

func drain(to io.Writer, from *connect.Queue) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_, _ = io.Copy(struct{ io.Writer }{to}, from) // plain writes, with no attempt to splice
		from.Close()
	}()
	return done
}

func (h *hub) read(lines *mcp.Reader) {
	for {
		raw, err := lines.Read()
		if raw == nil && err != nil {
			break
		}
		message, unreadable := mcp.Parse(bytes.Clone(raw))
		if err != nil {
			message.Raw, unreadable = nil, err
		}
		queues := []*connect.Queue{h.out}
		h.locked(func() {
			h.receive(message, unreadable)
			for _, l := range h.links {
				queues = append(queues, l.session.Input)
			}
		})
		for _, queue := range queues {
			queue.Wait(limits.HeldBytes)
		}
	}
	h.locked(func() { h.closing = true })
}

// locked is the way in for every event. Afterwards it lets go what has waited for that event.
func (h *hub) locked(act func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	act()
	for {
		at := slices.IndexFunc(h.waiters, func(w *waiter) bool { return !time.Now().Before(w.until()) })
		if at < 0 {
			break
		}
		w := h.waiters[at]
		h.waiters = slices.Delete(h.waiters, at, at+1)
		if h.calls[w.call.key] == w.call {
			w.then()
		}
	}
	h.announce()
	for _, l := range h.links {
		if l.rewatch {
			h.relisten(l)
		}
		if h.closing && len(h.waiters) == 0 {
			l.session.Input.Close()
		}
	}
	// A session stays for the answers to the hub's own requests too, and a server that hangs gives none.
	if h.closing && !h.anyCall((*call).owed) {
		time.AfterFunc(time.Second, h.out.Close)
	}
}

// fromServer is locked for what a server sends. A client that is slow to read slows the servers.
func (h *hub) fromServer(act func()) {
	h.out.Wait(limits.HubBufferBytes)
	h.locked(act)
}

func (h *hub) after(wait time.Duration, act func()) *time.Timer {
	return time.AfterFunc(wait, func() { h.locked(act) })
}

// waiter is a request that waits for servers, until a time that comes nearer as they answer.
type waiter struct {
	call  *call
	until func() time.Time
	then  func()
}

func (h *hub) await(c *call, until func() time.Time, then func()) {
	w := &waiter{c, until, then}
	h.waiters = append(h.waiters, w)
	var wake func()
	wake = func() {
		if slices.Contains(h.waiters, w) { // a server's answer is an event; that it is overdue is none
			h.after(min(time.Until(until()), 100*time.Millisecond), wake)
		}
	}
	wake()
}

// say writes to stderr, or drops the line if nobody reads there.
func (h *hub) say(format string, args ...any) {
	if h.log.Size() < limits.HubBufferBytes {
		h.log.Put([]byte("mcpguard: " + textutil.Escape(fmt.Sprintf(format, args...))))
	}
}

func quoted(name string) string { return string(wire.Quote(textutil.Line(name, 128))) }
