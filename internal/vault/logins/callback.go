package logins

import (
	"bufio"
	"cmp"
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
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// usualPort is for a client that was registered beforehand, at an issuer that wants the exact port.
const usualPort = "7484"

// callback is where the browser comes back to.
type callback struct {
	uri, path string
	listeners []net.Listener
	server    http.Server
	ended     chan struct{}
	succeeded bool // read once ended is closed
}

func listen(settings config.OAuth) (*callback, error) {
	if settings.Redirect != "" {
		c, err := listenAt(settings.Redirect)
		if err != nil {
			return nil, fmt.Errorf("cannot listen at oauth.redirect: %w; end the program or login that has the port",
				err)
		}
		return c, nil
	}
	if settings.ClientID+settings.ClientMetadataURL != "" {
		if c, err := listenAt("http://127.0.0.1:" + usualPort + "/callback"); err == nil {
			return c, nil
		}
	}
	c, err := listenAt("http://127.0.0.1/callback")
	if err != nil {
		return nil, fmt.Errorf("cannot listen on loopback for the browser: %w", err)
	}
	return c, nil
}

// listenAt takes a free port for an address that has none: RFC 8252 has issuers accept any on loopback.
func listenAt(redirect string) (*callback, error) {
	address, err := url.Parse(redirect)
	if err != nil {
		return nil, err
	}
	host, _ := hosts.LoopbackAddr(address.Hostname())
	first, err := net.Listen("tcp", net.JoinHostPort(host.String(), cmp.Or(address.Port(), "0")))
	if err != nil {
		return nil, err
	}
	c := &callback{uri: redirect, path: cmp.Or(address.Path, "/"), ended: make(chan struct{})}
	c.listeners = append(c.listeners, first)
	_, port, _ := net.SplitHostPort(first.Addr().String())
	if address.Port() == "" {
		address.Host = net.JoinHostPort(address.Hostname(), port)
		c.uri = address.String()
	}
	if strings.EqualFold(address.Hostname(), "localhost") { // a browser tries ::1 first, so no other may have that
		second, err := net.Listen("tcp", "[::1]:"+port)
		if err == nil {
			c.listeners = append(c.listeners, second)
		} else if hasIPv6() {
			return nil, errors.Join(err, first.Close())
		}
	}
	return c, nil
}

func hasIPv6() bool {
	trial, err := net.Listen("tcp", "[::1]:0")
	return err == nil && trial.Close() == nil
}

// await returns the query of the first redirect that answers the attempt. Any other is turned away
// and ends nothing, since every web page can reach this port.
func (c *callback) await(
	ctx context.Context, attempt *oauth.Attempt, pasted <-chan string, out io.Writer,
) (url.Values, error) {
	arrived := make(chan url.Values, 1)
	c.server.ReadHeaderTimeout, c.server.MaxHeaderBytes = limits.HeaderTime, limits.HeaderBytes
	c.server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		w.Header().Set("Cache-Control", "no-store")
		if r.URL.Path != c.path || !attempt.Owns(r.URL.Query()) {
			http.Error(w, "mcpguard: this is not the login that is waiting.", http.StatusBadRequest)
			return
		}
		select {
		case arrived <- r.URL.Query():
		default:
		}
		<-c.ended
		if !c.succeeded {
			http.Error(w, "mcpguard: the login failed. The terminal says why.", http.StatusBadRequest)
			return
		}
		_, _ = io.WriteString(w, "mcpguard: you are logged in, and can close this tab.\n")
	})
	for _, listener := range c.listeners {
		go func() { _ = c.server.Serve(listener) }()
	}

	late := time.After(limits.LoginWait)
	for {
		select {
		case query := <-arrived:
			return query, nil
		case line := <-pasted:
			if address, err := url.Parse(line); err == nil && attempt.Owns(address.Query()) {
				return address.Query(), nil
			}
			_, _ = fmt.Fprintf(out, "That is not this login's redirect. Paste the whole address, which begins %s?\n",
				c.uri)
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
	for _, listener := range c.listeners {
		_ = listener.Close()
	}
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
