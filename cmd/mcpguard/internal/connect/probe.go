package connect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

var (
	// ErrLogin means that the server wants a login.
	ErrLogin = errors.New("it needs a login")
	// ErrNoMethod means that the server does not know the method.
	ErrNoMethod = errors.New("it does not know the method")
)

// The newest revisions with a handshake, and without one.
const (
	LegacyRevision = "2025-11-25"
	ModernRevision = "2026-07-28"
)

// Identity is what a client says of itself. Info and Capabilities are JSON.
type Identity struct {
	Revision           string // to offer in a handshake
	Info, Capabilities []byte
}

// Greeting is what a server has said of itself.
type Greeting struct {
	mcp.Object
	Meta []byte // for every request, if the server has no handshake
}

// Capability returns one of the server's capabilities.
func (g Greeting) Capability(name string) mcp.Value { return g.Get("capabilities").Object().Get(name) }

// Open settles a revision. It tries initialize first, since old servers may exit or hang on anything else.
func (s *Session) Open(ctx context.Context, who Identity) (Greeting, error) {
	result, err := s.ask(ctx, mcp.MethodInitialize,
		fmt.Sprintf(`"protocolVersion":%q,"capabilities":%s,"clientInfo":%s`, who.Revision, who.Capabilities, who.Info))
	if err == nil {
		s.Input.Put(wire.Notification(mcp.MethodInitialized, nil))
	} else if errors.As(err, new(serverError)) {
		meta := fmt.Appendf(nil, `{%q:%q,%q:%s,%q:%s}`, mcp.MetaVersion, ModernRevision, mcp.MetaCapabilities,
			who.Capabilities, mcp.MetaClient, who.Info)
		if result, modernErr := s.ask(ctx, mcp.MethodDiscover, `"_meta":`+string(meta)); modernErr == nil {
			return Greeting{result, meta}, nil
		}
	}
	return Greeting{Object: result}, err
}

// List returns the items of all the pages that method gives.
func (s *Session) List(ctx context.Context, greeting Greeting, method string) (items []mcp.Value, err error) {
	walk := mcp.Walk{Method: method, Items: mcp.Lists[method].Items}
	if greeting.Meta != nil {
		walk.Meta = `"_meta":` + string(greeting.Meta)
	}
	for more := true; more && err == nil; {
		var answer *mcp.Message
		answer, err = s.exchange(ctx, method, walk.Params())
		if err != nil || walk.Past(answer) {
			break
		}
		if err = failure(method, answer); err == nil {
			items = append(items, answer.Result.Get(walk.Items).Items()...)
			more, err = walk.Turn(answer.Result)
		}
	}
	return items, err
}

// Tools asks even a server that declares none, as some editors do. Such a server may then refuse.
func (s *Session) Tools(ctx context.Context, greeting Greeting) ([]mcp.Value, error) {
	tools, err := s.List(ctx, greeting, mcp.MethodListTools)
	if !greeting.Capability("tools").Present() {
		return tools, nil
	}
	return tools, err
}

func (s *Session) ask(ctx context.Context, method, members string) (mcp.Object, error) {
	answer, err := s.exchange(ctx, method, []byte("{"+members+"}"))
	if err != nil {
		return mcp.Object{}, err
	}
	return answer.Result, failure(method, answer)
}

func (s *Session) exchange(ctx context.Context, method string, params []byte) (*mcp.Message, error) {
	answers := make(chan *mcp.Message, 1)
	id := s.Request(method, params, func(answer *mcp.Message) { answers <- answer })
	select {
	case answer := <-answers:
		return answer, nil
	case <-s.Done:
		return nil, errors.New("its session has ended")
	case <-ctx.Done():
		if method != mcp.MethodInitialize { // which may not be cancelled
			s.Cancel(id, nil)
		}
		return nil, context.Cause(ctx)
	}
}

// serverError is the server's own answer, as against mcpguard's.
type serverError struct {
	error
	code int
}

func (e serverError) Is(target error) bool {
	return target == ErrNoMethod && e.code == mcp.CodeMethodNotFound
}

func failure(method string, answer *mcp.Message) error {
	text, _ := answer.Error.Get("message").Text()
	switch reason, ours := answer.Error.Get("data").Object().Get(refusal.Key).Object().Get("reason").Text(); {
	case !answer.Failed():
		return nil
	case reason == string(refusal.Login):
		return ErrLogin
	case ours:
		// The rest is advice to a model.
		text, _, _ = strings.Cut(strings.TrimPrefix(text, "mcpguard: "), ". The request ")
		return errors.New(text)
	}
	return serverError{fmt.Errorf("it answered %s with the error %q", method, textutil.Cut(text, 200)), answer.Code()}
}

// patience allows for a first download by npx or uvx.
const patience = 2 * time.Minute

// Offer is what a server tells a model about itself.
type Offer struct {
	Revision       string
	Instructions   mcp.Value
	Tools, Prompts []mcp.Value
}

// Inspect starts the origin's server, and returns its offer as it is now, whatever is pinned or hidden.
func Inspect(ctx context.Context, h home.Dir, origin control.Origin) (offer Offer, err error) {
	origin.Inspect = true
	err = with(ctx, h, &origin, func(ctx context.Context, s *Session, greeting Greeting) (err error) {
		revision, _ := greeting.Get("protocolVersion").Text()
		offer.Revision, offer.Instructions = cmp.Or(revision, ModernRevision), greeting.Get("instructions")
		offer.Tools, err = s.Tools(ctx, greeting)
		if err == nil && greeting.Capability("prompts").Present() {
			offer.Prompts, err = s.List(ctx, greeting, mcp.MethodListPrompts)
		}
		return err
	})
	return offer, err
}

// CountTools starts the origin's server, and returns how many tools it lists.
func CountTools(ctx context.Context, h home.Dir, origin *control.Origin) (count int, err error) {
	err = with(ctx, h, origin, func(ctx context.Context, s *Session, greeting Greeting) error {
		tools, err := s.Tools(ctx, greeting)
		count = len(tools)
		return err
	})
	return count, err
}

// with runs use on a session that has been opened in whichever revision the server takes.
func with(
	ctx context.Context, h home.Dir, origin *control.Origin, use func(context.Context, *Session, Greeting) error,
) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it gave no answer in %v", patience))
	defer cancel()
	s := Start(ctx, h, origin, io.Discard, nil)
	defer func() { <-s.Done }()
	defer s.Input.Close()
	greeting, err := s.Open(ctx, Identity{LegacyRevision, []byte(`{"name":"mcpguard","version":"1"}`), []byte("{}")})
	if err == nil {
		err = use(ctx, s, greeting)
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}
