package connect

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/mcp"
)

// patience allows for a first download by npx or uvx.
const patience = 2 * time.Minute

// Offer is what a server tells a model about itself.
type Offer struct {
	Instructions   mcp.Value
	Tools, Prompts []mcp.Value
}

// Inspect starts the origin's server, and returns its offer as it is now, whatever is pinned or hidden.
func Inspect(ctx context.Context, h home.Dir, origin control.Origin) (offer Offer, err error) {
	origin.Inspect = true
	err = with(ctx, h, &origin, func(ctx context.Context, s *Session, greeting Greeting) (err error) {
		offer.Instructions = greeting.Get("instructions")
		if offer.Tools, err = s.Tools(ctx, greeting); err == nil && greeting.Capability("prompts").Present() {
			offer.Prompts, err = s.List(ctx, greeting, mcp.MethodListPrompts, "prompts")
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
func with(ctx context.Context, h home.Dir, origin *control.Origin, use func(context.Context, *Session, Greeting) error) error {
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
