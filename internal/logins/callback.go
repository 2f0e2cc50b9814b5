package logins

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/auth/oauth"
	"github.com/mcpguard/mcpguard/internal/limits"
)

// usualPort is for a client that was registered beforehand, at an issuer that wants the exact port.
const usualPort = "7484"

// callback is where the browser comes back to.
type callback struct {
	uri       string
	listener  net.Listener
	server    http.Server
	ended     chan struct{}
	succeeded bool // read once ended is closed
}

func listen(registered bool) (c *callback, err error) {
	c = &callback{ended: make(chan struct{})}
	if registered {
		c.listener, _ = net.Listen("tcp", "127.0.0.1:"+usualPort)
	}
	if c.listener == nil { // RFC 8252 has issuers accept any port on loopback
		if c.listener, err = net.Listen("tcp", "127.0.0.1:0"); err != nil {
			return nil, fmt.Errorf("cannot listen on loopback for the browser: %w", err)
		}
	}
	c.uri = "http://" + c.listener.Addr().String() + "/callback"
	return c, nil
}

// await returns the query of the first redirect that answers the attempt. Any other is turned away
// and ends nothing, since every web page can reach this port.
func (c *callback) await(ctx context.Context, attempt *oauth.Attempt, pasted <-chan string, out io.Writer) (url.Values, error) {
	arrived := make(chan url.Values, 1)
	c.server.ReadHeaderTimeout, c.server.MaxHeaderBytes = limits.HeaderTime, limits.HeaderBytes
	c.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		if r.URL.Path != "/callback" || !attempt.Owns(r.URL.Query()) {
			http.Error(w, "mcpguard: this is not the login that is waiting.", http.StatusBadRequest)
			return
		}
		select {
		case arrived <- r.URL.Query():
		default:
		}
		if <-c.ended; !c.succeeded {
			http.Error(w, "mcpguard: the login failed. The terminal says why.", http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "mcpguard: you are logged in, and can close this tab.\n")
	})
	go func() { _ = c.server.Serve(c.listener) }()

	late := time.After(limits.LoginWait)
	for {
		select {
		case query := <-arrived:
			return query, nil
		case line := <-pasted:
			if address, err := url.Parse(line); err == nil && attempt.Owns(address.Query()) {
				return address.Query(), nil
			}
			_, _ = fmt.Fprintf(out, "That is not this login's redirect. Paste the whole address, which begins %s?\n", c.uri)
		case <-late:
			return nil, errors.New("the login was not finished in time; run it again")
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

// close lets the browser have its page first.
func (c *callback) close() {
	close(c.ended)
	ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
	defer cancel()
	_ = c.server.Shutdown(ctx)
	_ = c.server.Close()
	_ = c.listener.Close()
}

// Lines yields what is pasted into in, and at its end falls silent. Call it once for any number of logins.
func Lines(in io.Reader) <-chan string {
	lines := make(chan string)
	go func() {
		for scanner := bufio.NewScanner(in); scanner.Scan(); {
			if line := strings.Trim(scanner.Text(), "\ufeff \t\r\"'<>"); line != "" {
				lines <- line
			}
		}
	}()
	return lines
}
