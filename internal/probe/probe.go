// Package probe asks a server for its lists, as an editor would: through a shim and the daemon.
package probe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/internal/shim"
	"github.com/mcpguard/mcpguard/internal/termtext"
	"github.com/mcpguard/mcpguard/mcp"
)

// ErrLogin means that the server wants a login.
var ErrLogin = errors.New("it needs a login")

// patience allows for a first download by npx or uvx.
const patience = 2 * time.Minute

const (
	who       = `{"name":"mcpguard","version":"1"}`
	handshake = `"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":` + who
	identity  = `"_meta":{"` + mcp.MetaVersion + `":"2026-07-28","` + mcp.MetaCapabilities + `":{},"` + mcp.MetaClient + `":` + who + `}`
)

type client struct {
	to     io.Writer
	from   *mcp.Reader
	lastID int
	meta   []string // in every request, for a server of 2026-07-28
}

// CountTools starts the origin's server, and returns how many tools it lists.
func CountTools(ctx context.Context, h home.Dir, origin *control.Origin) (count int, err error) {
	err = with(ctx, h, origin, func(c *client, greeting mcp.Object) error {
		tools, err := c.tools(greeting)
		count = len(tools)
		return err
	})
	return count, err
}

// with runs use on a session that has been opened in whichever revision the server takes.
func with(ctx context.Context, h home.Dir, origin *control.Origin, use func(c *client, greeting mcp.Object) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it gave no answer in %v", patience))
	defer cancel()
	stdin, to := io.Pipe()
	from, stdout := io.Pipe()
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = stdout.CloseWithError(shim.Run(ctx, h, origin, stdin, stdout, io.Discard))
	}()
	hangUp := func() {
		_ = to.CloseWithError(io.EOF)
		_ = from.Close()
	}
	defer func() { <-done }()
	defer hangUp()
	context.AfterFunc(ctx, hangUp)

	c := &client{to: to, from: mcp.NewReader(from)}
	greeting, err := c.open()
	if err == nil {
		err = use(c, greeting)
	}
	if err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// open tries initialize first, since old servers may exit or hang on anything else.
func (c *client) open() (mcp.Object, error) {
	greeting, err := c.ask(mcp.MethodInitialize, handshake)
	if err == nil {
		_, err = io.WriteString(c.to, `{"jsonrpc":"2.0","method":"`+mcp.MethodInitialized+`"}`+"\n")
	} else if errors.As(err, new(serverError)) {
		c.meta = []string{identity}
		if greeting, modernErr := c.ask(mcp.MethodDiscover); modernErr == nil {
			return greeting, nil
		}
	}
	return greeting, err
}

func (c *client) list(method, key string) (items []mcp.Value, err error) {
	var cursor []string
	seen := map[string]bool{"": true, `"`: true}
	for range limits.ListPages {
		page, err := c.ask(method, cursor...)
		items = append(items, page.Get(key).Items()...)
		next := page.Get("nextCursor")
		if err != nil || seen[next.Key()] {
			return items, err
		}
		seen[next.Key()], cursor = true, []string{`"cursor":` + string(next.Raw)}
	}
	return items, fmt.Errorf("its list has over %d pages", limits.ListPages)
}

// serverError is the server's own answer, as against mcpguard's.
type serverError struct{ error }

func (c *client) ask(method string, params ...string) (mcp.Object, error) {
	c.lastID++
	_, err := fmt.Fprintf(c.to, `{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s}}`+"\n", c.lastID, method, strings.Join(append(params, c.meta...), ","))
	for err == nil {
		var line []byte
		if line, err = c.from.Read(); err != nil {
			break
		}
		switch message, _ := mcp.Parse(append([]byte(nil), line...)); {
		case message.Kind == mcp.Request:
			_, err = fmt.Fprintf(c.to, `{"jsonrpc":"2.0","id":%s,"error":{"code":%d,"message":"not supported"}}`+"\n", message.ID.Raw, mcp.CodeMethodNotFound)
		case message.Kind == mcp.Response && string(message.ID.Raw) == fmt.Sprint(c.lastID):
			return message.Result, failure(method, message)
		}
	}
	return mcp.Object{}, err
}

func failure(method string, answer *mcp.Message) error {
	text, _ := answer.Error.Get("message").Text()
	switch reason, ours := answer.Error.Get("data").Object().Get(refusal.Key).Object().Get("reason").Text(); {
	case !answer.Failed():
		return nil
	case reason == string(refusal.Login):
		return ErrLogin
	case ours:
		text, _, _ = strings.Cut(strings.TrimPrefix(text, "mcpguard: "), ". The request ") // the rest is advice to a model
		return errors.New(text)
	}
	return serverError{fmt.Errorf("it answered %s with the error %q", method, termtext.Cut(text, 200))}
}
