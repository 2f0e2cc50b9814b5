package probe

import (
	"context"

	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/mcp"
)

// Offer is what a server tells a model about itself.
type Offer struct {
	Instructions   mcp.Value
	Tools, Prompts []mcp.Value
}

// Inspect starts the origin's server, and returns its offer as it is now, whatever is pinned or hidden.
func Inspect(ctx context.Context, h home.Dir, origin control.Origin) (offer Offer, err error) {
	origin.Inspect = true
	err = with(ctx, h, &origin, func(c *client, greeting mcp.Object) (err error) {
		offer.Instructions = greeting.Get("instructions")
		if offer.Tools, err = c.tools(greeting); err == nil && declares(greeting, "prompts") {
			offer.Prompts, err = c.list("prompts/list", "prompts")
		}
		return err
	})
	return offer, err
}

// tools asks even a server that declares none, as some editors do. Such a server may then refuse.
func (c *client) tools(greeting mcp.Object) ([]mcp.Value, error) {
	tools, err := c.list(mcp.MethodListTools, "tools")
	if !declares(greeting, "tools") {
		return tools, nil
	}
	return tools, err
}

func declares(greeting mcp.Object, capability string) bool {
	return greeting.Get("capabilities").Object().Get(capability).Present()
}
