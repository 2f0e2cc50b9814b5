package desktop

import (
	"context"
	"os/exec"
)

// command gives the texts to a fixed script as arguments, so that they are never AppleScript.
func command(ctx context.Context, title, body string) *exec.Cmd {
	return exec.CommandContext(ctx, "/usr/bin/osascript",
		"-e", "on run argv",
		"-e", "display notification (item 2 of argv) with title (item 1 of argv)",
		"-e", "end run",
		"--", title, body)
}
