package keystore

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// RunCommand returns what a command prints, less one final newline. The command gets exactly env,
// is looked up on env's PATH, and runs in dir with no shell and no input. Neither of its output
// streams reaches an error, since either may hold the secret.
func RunCommand(ctx context.Context, argv, env []string, dir string) (string, error) {
	if len(argv) == 0 {
		return "", fmt.Errorf("%w: the secret's command is empty; give it one in the config", ErrUnavailable)
	}
	path, err := proc.LookPath(argv[0], dir, env)
	if err != nil {
		return "", fmt.Errorf("%w: %w", ErrUnavailable, err)
	}
	ctx, cancel := context.WithTimeout(ctx, limits.SecretCommandSeconds*time.Second)
	defer cancel()
	out := &boundedOutput{stop: cancel}
	cmd := proc.Command(ctx, path, argv[1:]...)
	cmd.Env = append([]string{}, env...) // nil would mean this process's environment
	cmd.Dir, cmd.Stdout = dir, out
	cmd.WaitDelay = time.Second // an agent that the command leaves running may hold the pipe open
	if err = proc.Start(cmd); err == nil {
		err = cmd.Wait()
	}
	if errors.Is(err, exec.ErrWaitDelay) {
		err = nil
	}
	value, cut := strings.CutSuffix(out.text.String(), "\n")
	if cut {
		value = strings.TrimSuffix(value, "\r")
	}
	var problem string
	switch {
	case out.overflowed || len(value) > limits.SecretBytes:
		problem = fmt.Sprintf("printed more than %d KiB", limits.SecretBytes>>10)
	case err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded):
		return "", fmt.Errorf("%w from %s; run it yourself to see what it waits for", ErrTimeout, argv[0])
	case err != nil && ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil:
		problem = fmt.Sprintf("failed (%v)", err)
	case value == "":
		problem = "printed nothing"
	case strings.Contains(value, "\x00"):
		problem = "printed a NUL byte"
	default:
		return value, nil
	}
	return "", fmt.Errorf("%w: %s %s; run the secret's command yourself to see why", ErrUnavailable, argv[0], problem)
}

// boundedOutput stops a command that prints more than a secret and its newline.
type boundedOutput struct {
	text       strings.Builder
	overflowed bool
	stop       func()
}

func (b *boundedOutput) Write(data []byte) (int, error) {
	if b.text.Len()+len(data) > limits.SecretBytes+len("\r\n") {
		b.overflowed = true
		b.stop()
		return 0, errors.New("too much output")
	}
	return b.text.Write(data)
}
