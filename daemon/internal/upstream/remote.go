package upstream

import (
	"context"
	"errors"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/mcp"
)

// remote is a server behind a URL. Each message is a POST in the form of its own revision, until the
// server turns out to have only the old HTTP+SSE. A message travels request.go, then response.go.
type remote struct {
	server     *config.Server
	url        *url.URL
	headers    map[string]string
	client     *http.Client
	credential *logins.Credential

	ctx      context.Context
	cancel   context.CancelCauseFunc
	work     sync.WaitGroup
	incoming chan arrival
	notices  chan struct{} // bounds the POSTs of notifications and answers
	held     atomic.Int64  // bytes read and not handed on yet

	mu        sync.Mutex
	calls     map[string]*call // by id
	unsent    []string         // the ids of those that still waited for a login at the end
	handshake <-chan struct{}  // closed when its latest step has arrived
	sessionID string
	revision  string
	modern    bool
	postTo    *url.URL // url, or the endpoint of HTTP+SSE
}

// arrival is what one Read returns.
type arrival struct {
	raw []byte
	err error
}

var errClosed = errors.New("was disconnected")

// openRemote sends nothing: the client's first message decides how the server is spoken to.
func (l *Launcher) openRemote(
	cfg *config.Config, server *config.Server, filled config.Filled, env []string,
) (mcp.Conn, error) {
	address, err := url.Parse(filled.URL)
	if err != nil {
		return nil, errors.New("its url is not valid once its references are filled; correct it in the config")
	}
	transport, err := outbound.Transport(env)
	if err != nil {
		return nil, err
	}
	r := &remote{
		server: server, url: address, postTo: address, headers: filled.Headers,
		client:     &http.Client{Transport: transport, CheckRedirect: stayAtOrigin, Jar: newJar(filled.Headers)},
		credential: l.Logins.For(cfg, server, filled, transport),
		incoming:   make(chan arrival), notices: make(chan struct{}, 16), calls: map[string]*call{},
	}
	r.ctx, r.cancel = context.WithCancelCause(context.Background())
	return r, nil
}

// jar keeps cookies, for a load balancer that pins a session by one. Those that the config sets stay the user's.
type jar struct {
	*cookiejar.Jar
	configured http.Request
}

func newJar(headers map[string]string) *jar {
	j := &jar{configured: http.Request{Header: http.Header{}}}
	j.Jar, _ = cookiejar.New(nil) // it cannot fail
	for name, value := range headers {
		j.configured.Header.Set(name, value)
	}
	return j
}

func (j *jar) Cookies(u *url.URL) []*http.Cookie {
	return slices.DeleteFunc(j.Jar.Cookies(u), func(c *http.Cookie) bool {
		return len(j.configured.CookiesNamed(c.Name)) > 0
	})
}

func (r *remote) Read() ([]byte, error) {
	select {
	case next := <-r.incoming:
		return next.raw, next.err
	case <-r.ctx.Done():
		return nil, context.Cause(r.ctx)
	}
}

func (r *remote) hand(next arrival) {
	select {
	case r.incoming <- next:
	case <-r.ctx.Done():
	}
}

func (r *remote) Write(message *mcp.Message) error { return r.WriteMirrored(message, nil) }

// WriteMirrored does not wait for the server, unless notifications have piled up.
func (r *remote) WriteMirrored(message *mcp.Message, bindings []mirror.Binding) error {
	c := r.begin(message, bindings)
	if c == nil {
		return nil
	}
	if message.Kind != mcp.Request {
		select {
		case r.notices <- struct{}{}:
		case <-r.ctx.Done():
		}
	}
	if !r.spawn(func() { r.run(c) }) {
		return mcp.ErrNotSent
	}
	return nil
}

// spawn runs work that Close will wait for, unless the connection is closed.
func (r *remote) spawn(work func()) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.ctx.Err() != nil {
		return false
	}
	r.work.Go(work)
	return true
}

// Unsent waits for the requests to end, which they do once the connection has.
func (r *remote) Unsent() []string {
	r.mu.Lock() // after which none is spawned
	r.cancel(errClosed)
	r.mu.Unlock()
	r.work.Wait()
	return r.unsent
}

func (r *remote) Close() error {
	r.mu.Lock()
	r.cancel(errClosed)
	open := r.sessionID != ""
	r.mu.Unlock()
	r.work.Wait()
	if open {
		ctx, cancel := context.WithTimeout(context.Background(), time.Second)
		defer cancel()
		if response, _, err := r.send(ctx, outgoing{method: http.MethodDelete, to: r.url,
			header: r.sessionHeaders()}); err == nil {
			_ = response.Body.Close()
		}
	}
	r.credential.Close()
	r.client.CloseIdleConnections()
	return nil
}
