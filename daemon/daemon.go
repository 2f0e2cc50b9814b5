// Package daemon is the one background process: it builds the parts, starts and stops them, and
// answers control requests.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/consent"
	"github.com/mcpguard/mcpguard/daemon/internal/front"
	"github.com/mcpguard/mcpguard/daemon/internal/lazy"
	"github.com/mcpguard/mcpguard/daemon/internal/session"
	"github.com/mcpguard/mcpguard/daemon/internal/telemetry"
	"github.com/mcpguard/mcpguard/daemon/internal/upstream"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
)

// Options says where a daemon runs.
type Options struct {
	// Home is mcpguard's folder. Empty means MCPGUARD_HOME, or ~/.mcpguard.
	Home string
	// Background sends diagnostics to daemon.log in the home, in place of standard error.
	Background bool
}

var errStopped = errors.New("the mcpguard daemon was stopped")

type daemon struct {
	home     home.Dir
	log      *slog.Logger
	audit    *audit.Log
	traces   *telemetry.Exporter
	host     session.Host
	started  time.Time
	stop     context.CancelCauseFunc
	presence *control.Presence
	greeting control.Greeting

	enforcing     sync.Mutex
	reloading     sync.Mutex
	restoring     sync.Mutex // held while what is revoked is saved; taken before revoking
	revoking      sync.Mutex // never held over a write
	unsaved       backlog
	leaving       atomic.Pointer[[]<-chan struct{}] // the servers that the last edit took away
	source        *config.Source
	config        atomic.Pointer[config.Config]
	revoked       atomic.Pointer[ledger.Revoked]
	expiry        atomic.Pointer[time.Time] // of the secret that expires next; nil if none does
	configProblem atomic.Pointer[error]

	launcher  *upstream.Launcher
	logins    *logins.Keeper
	web       *front.Web
	problems  problems
	pages     struct{ open, closed atomic.Int32 }
	successor atomic.Pointer[string]
}

// Run serves until ctx ends, the daemon is told to stop, or a newer one takes over. It takes over from
// an older daemon, and fails if one that is not older is running. It shuts debuggers and core dumps
// out of the calling process, and returns once every server's processes are gone.
func Run(ctx context.Context, options Options) error {
	h, err := home.Find(options.Home)
	if err != nil {
		return err
	}
	if err := errors.Join(proc.Harden(), h.Create()); err != nil {
		return err
	}
	lock, err := claim(ctx, h)
	if err != nil {
		return err
	}
	presence := control.Announce(h, lock)
	defer presence.Gone()

	d := &daemon{
		presence: presence, home: h, audit: audit.Open(h.Audit()), source: config.NewSource(h), started: time.Now(),
	}
	d.greeting = control.Greeting{Version: proc.Version(), PID: os.Getpid()}
	if options.Background { // in a terminal, its priority is the user's choice
		d.greeting.Nice = proc.Nice()
	}
	var closeLog func()
	d.log, closeLog = openLog(h, options.Background)
	defer closeLog()
	defer func() { _ = d.audit.Close() }()
	masks := new(mask.Set)
	d.traces = telemetry.New(h, masks, d.log)
	defer d.traces.Close()
	d.launcher = &upstream.Launcher{Home: h, Secrets: masks, Log: d.log, Record: d.record}
	d.loadRevoked()
	d.host = session.Host{
		Config: d.config.Load, ConfigProblem: func() error { return *d.configProblem.Load() },
		Start: d.launcher.Start, Learn: d.launcher.LearnGiven, Record: d.record,
		Revoked: func() ledger.Revoked { return *d.revoked.Load() }, Scopes: d.scopes, Pins: pins.NewShelf(h),
		Desk:   &consent.Desk{Record: d.record, Notify: desktop.NewNotifier().Show, Answered: d.wake},
		Report: d.problems.set, Secrets: masks, Log: d.log, Records: &lazy.Shelf{Home: h},
		Spool: &results.Spool{Home: h},
		Drift: results.NewDriftWatcher(h, d.record), Traces: d.traces, Home: string(h), Resolve: disk.Resolve,
		Keep: d.unsaved.keep,
	}
	defer d.host.Drift.Close()
	d.loadLedgers()
	defer d.host.Journal.Close()
	defer d.unsaved.retry()
	d.logins = logins.NewKeeper(h, masks, d.recordLogin) // after the host, since a grant may lapse at once
	defer d.logins.Close()
	d.launcher.Logins = d.logins
	d.web = front.NewWeb(h, &d.host)
	d.reload()
	d.launcher.Sweep()
	return d.serve(ctx, lock)
}

func (d *daemon) serve(outer context.Context, lock *disk.Lock) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	stop := func(cause error) {
		d.presence.Leaving()
		cancel(cause)
	}
	d.stop = stop
	defer context.AfterFunc(outer, func() { stop(errStopped) })()
	var work sync.WaitGroup
	defer work.Wait()
	defer stop(errStopped)
	work.Go(func() { config.Watch(ctx, d.home.Config(), d.reload) })
	work.Go(func() { d.expire(ctx) })
	work.Go(func() { d.tick(ctx) })
	work.Go(func() { d.awaitKeychain(ctx) })
	d.web.Start()
	work.Go(func() { d.web.Run(ctx) })

	for ctx.Err() == nil {
		listener, err := control.Listen(d.home)
		if err != nil {
			return err
		}
		d.log.Info("listening", "version", proc.Version(), "pid", os.Getpid(), "socket", d.home.Socket())
		work.Go(func() { d.accept(ctx, listener, &work) })
		d.watchSocket(ctx, lock)
		_ = listener.Close()
	}
	if lock.Intact() {
		_ = os.Remove(d.home.Socket())
	}
	d.log.Info("stopping", "cause", context.Cause(ctx))
	return nil
}

func (d *daemon) accept(ctx context.Context, listener *net.UnixListener, work *sync.WaitGroup) {
	for {
		socket, err := listener.AcceptUnix()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of descriptors, until a session ends
			time.Sleep(100 * time.Millisecond)
		default:
			work.Go(func() { d.handle(ctx, socket) })
		}
	}
}

// watchSocket returns when the socket must be made again, or the daemon is to stop. One whose home was
// deleted stops, since nobody could reach it or keep a second from starting.
func (d *daemon) watchSocket(ctx context.Context, lock *disk.Lock) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(proc.UntilBeat()):
		}
		if !lock.Intact() {
			d.stop(errors.New("the mcpguard daemon's home was deleted"))
		} else if _, err := os.Lstat(d.home.Socket()); errors.Is(err, os.ErrNotExist) {
			return
		}
	}
}

// catchUp lets an edit made just before a request count, however slow the watch, unless the file's disk hangs.
func (d *daemon) catchUp() error {
	done := make(chan struct{})
	go func() {
		defer close(done)
		d.reload()
	}()
	select {
	case <-done:
		return nil
	case <-time.After(limits.DiskWait):
		return fmt.Errorf("the daemon cannot read %s in time, and goes by the last config; check the disk that "+
			"it is on", d.home.Config())
	}
}

// reload puts the config on disk in force, unless it is bad.
func (d *daemon) reload() {
	d.reloading.Lock()
	defer d.reloading.Unlock()
	cfg, changed, problem := d.source.Refresh()
	// In this order, or a sweep could take the last config for a good one that has no servers.
	was := d.config.Swap(cfg)
	d.configProblem.Store(&problem)
	if !changed {
		return
	}
	d.traces.Configure(cfg)
	d.audit.Configure(cfg.Audit.KeepDays, cfg.Audit.Hold, cfg.Audit.Arguments == "names")
	d.recordChanges()
	d.problems.forget(func(server string) bool { return !cfg.SameLaunch(was, server) })
	d.host.Desk.Clear(func(c *consent.Call) bool { return !cfg.SameLaunch(was, c.Server) })
	d.web.Rebind()
	d.leaving.Store(new(slices.Concat(d.reconfigure(), d.enforceSecrets())))
	d.learnSecrets()
}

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
			return nil, fmt.Errorf("a daemon holds %s and does not listen; end the process `mcpguard daemon run`",
				h.Lock())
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
		return fmt.Errorf("it is version %s, and only a newer one replaces it; stop it with `mcpguard daemon stop`",
			proc.Version())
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
