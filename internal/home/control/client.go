package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"time"

	"github.com/mcpguard/mcpguard/auth"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// ErrNotRunning means that no daemon listens in this home.
var ErrNotRunning = errors.New("the daemon is not running")

// notListening is ErrNotRunning as far as the socket can tell.
type notListening struct{ cause error }

func (notListening) Error() string { return ErrNotRunning.Error() }

func (notListening) Unwrap() error { return ErrNotRunning }

// patience is how long a healthy daemon may need to start, to answer or to stop.
const patience = 10 * time.Second

// Client is a connection to a daemon, good for one Request.
type Client struct {
	*Conn
	Daemon Greeting
}

// Dial reaches the daemon if one is running. It starts none.
func Dial(h home.Dir) (*Client, error) {
	socket, err := WithAddress(h.Socket(), func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
	switch {
	case errors.Is(err, errLongHome):
		return nil, err
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s belongs to another user; give each user a home of their own", h.Socket())
	case err != nil:
		return nil, notListening{err}
	}
	client := &Client{Conn: NewConn(socket)}
	if err = auth.CheckPeer(socket); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%s: %w; give each user a home of their own", h.Socket(), err)
	}
	_ = socket.SetReadDeadline(time.Now().Add(patience))
	client.Daemon, err = Receive[Greeting](client.Conn, KindGreeting)
	if err != nil {
		_ = socket.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, silent(h, errors.New("no greeting came"))
		}
		return nil, notListening{err} // it was on its way out
	}
	_ = socket.SetReadDeadline(time.Time{})
	return client, nil
}

// Do sends the request and waits for the reply.
func (c *Client) Do(ctx context.Context, request Request) (Reply, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	request.Version = proc.Version()
	var reply Reply
	err := Send(c.Conn, KindRequest, request)
	if err == nil {
		reply, err = Receive[Reply](c.Conn, KindReply)
	}
	switch {
	case ctx.Err() != nil:
		return reply, Silent{c.Daemon.PID, errors.New("no reply came in time")}
	case err != nil:
		return reply, fmt.Errorf("%w: it ended before it answered", ErrNotRunning)
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

// reach is Dial, but takes a socket that does not answer for no daemon only if none holds the home, or that one is
// leaving.
func reach(ctx context.Context, h home.Dir) (*Client, error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		client, err := Dial(h)
		unheard, is := errors.AsType[notListening](err)
		if !is || !disk.LockHeld(h.Lock()) || Leaving(h) {
			return client, err
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			return nil, silent(h, unheard.cause)
		}
	}
}

// Ask makes one request of the running daemon.
func Ask(ctx context.Context, h home.Dir, request Request) (Greeting, Reply, error) {
	client, err := reach(ctx, h)
	if err != nil {
		return Greeting{}, Reply{}, err
	}
	reply, err := client.once(ctx, request)
	return client.Daemon, reply, err
}

// Call makes one request of the daemon, starting it if need be.
func Call(ctx context.Context, h home.Dir, request Request) (Reply, error) {
	client, err := Ensure(ctx, h)
	if err != nil {
		return Reply{}, err
	}
	return client.once(ctx, request)
}

func (c *Client) once(ctx context.Context, request Request) (Reply, error) {
	defer func() { _ = c.Close() }()
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return c.Do(ctx, request)
}

// tell informs the daemon of a change. One that is not running will see the change when it starts.
func tell(ctx context.Context, h home.Dir, request Request) error {
	if _, _, err := Ask(ctx, h, request); !errors.Is(err, ErrNotRunning) && !errors.Is(err, errLongHome) {
		return err
	}
	return nil
}

// Reload returns once the config on disk is in force.
func Reload(ctx context.Context, h home.Dir) error { return tell(ctx, h, Request{Op: OpReload}) }

// SecretChanged has the servers that hold a secret restarted, once they have no call in flight.
func SecretChanged(ctx context.Context, h home.Dir, name string) error {
	return tell(ctx, h, Request{Op: OpSecretChanged, Name: name})
}

// LoginChanged has the change recorded. After a logout it returns once the server's connections have ended.
func LoginChanged(ctx context.Context, h home.Dir, change LoginChange) error {
	_, err := Call(ctx, h, Request{Op: OpLoginChanged, Login: &change})
	return err
}

// Stop ends the daemon and its servers, and returns when they are gone. slow is called if that takes a while.
func Stop(ctx context.Context, h home.Dir, slow func()) error {
	_, _, err := Ask(ctx, h, Request{Op: OpStop})
	if !Leaving(h) {
		return err
	}
	defer time.AfterFunc(2*time.Second, slow).Stop()
	ctx, cancel := context.WithTimeout(ctx, limits.LoginLock+limits.IssuerTime)
	defer cancel()
	lock, err := disk.WaitLock(ctx, leavingLock(h))
	if err != nil {
		return errLeaving
	}
	lock.Release()
	return nil
}

// Halt is the emergency stop. A daemon that does not answer is ended, or it could wake and pass on what waits for it.
func Halt(ctx context.Context, h home.Dir) error {
	request := Request{Op: OpRevoke, Access: ledger.Everything}
	_, err := Call(ctx, h, request)
	stuck, is := errors.AsType[Silent](err)
	if !is || stuck.PID == 0 || ledger.MarkRevoked(h, ledger.Everything) != nil {
		return err
	}
	if process, err := os.FindProcess(stuck.PID); err == nil {
		_ = process.Kill()
	}
	_, err = Call(ctx, h, request) // the next one ends its servers
	return err
}
