package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/front"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// claim makes this process the home's one daemon, waiting for an older one to hand over.
func claim(ctx context.Context, h home.Dir) (*disk.Lock, error) {
	const silence = 9 * time.Second // of a holder that does not listen: it is starting or stopping
	for deadline := time.Now().Add(silence); ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		lock, err := disk.TryLock(h.Lock())
		if !errors.Is(err, disk.ErrHeld) {
			return lock, err
		}
		running, err := control.Dial(h)
		if errors.Is(err, control.ErrNotRunning) {
			if control.Leaving(h) {
				deadline = time.Now().Add(silence)
			}
			if time.Now().Before(deadline) {
				continue
			}
			return nil, fmt.Errorf("a daemon holds %s and does not listen; end the process `mcpguard daemon run`", h.Lock())
		}
		if err != nil {
			return nil, err
		}
		_, err = running.Do(ctx, control.Request{Op: control.OpHandOver, Nice: proc.Nice()})
		_ = running.Close()
		if err != nil && !errors.Is(err, control.ErrNotRunning) {
			return nil, fmt.Errorf("a daemon is running already (pid %d): %w", running.Daemon.PID, err)
		}
		deadline = time.Now().Add(silence)
	}
	return nil, ctx.Err()
}

// handOver stops this daemon for a newer one at the first moment when no call is in flight.
func (d *daemon) handOver(ctx context.Context, conn *control.Conn, successor string, nice int) error {
	if !d.greeting.YieldsTo(successor, nice) {
		return fmt.Errorf("it is version %s, and only a newer one replaces it; stop it with `mcpguard daemon stop`", proc.Version())
	}
	if !d.successor.CompareAndSwap(nil, &successor) {
		return errors.New("another is waiting to replace it")
	}
	defer d.successor.Store(nil)
	gone := make(chan struct{})
	go func() {
		_, _ = conn.Read()
		close(gone)
	}()
	for !d.host.PauseAll() {
		select {
		case <-gone:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(20 * time.Millisecond):
		}
	}
	d.stop(front.ErrHandOver)
	return nil
}
