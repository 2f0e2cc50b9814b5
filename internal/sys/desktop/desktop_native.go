//go:build darwin || windows

package desktop

import (
	"context"

	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func sender() func(ctx context.Context, title, body string) error {
	return func(ctx context.Context, title, body string) error {
		cmd := command(ctx, title, body)
		if err := proc.Start(cmd); err != nil {
			return err
		}
		return cmd.Wait()
	}
}
