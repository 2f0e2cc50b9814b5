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
	"github.com/mcpguard/mcpguard/internal/filelock"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/version"
)

// ErrNotRunning means that no daemon listens in this home.
var ErrNotRunning = errors.New("the daemon is not running")

// patience is how long a healthy daemon may need to start, to answer or to stop.
const patience = 10 * time.Second

// Client is a connection to a daemon, good for one Request.
type Client struct {
	*Conn
	Daemon Greeting
}

// Dial reaches the daemon if one is running. It starts none.
func Dial(h home.Dir) (*Client, error) {
	socket, err := withAddress(h, func(address *net.UnixAddr) (*net.UnixConn, error) {
		return net.DialUnix("unix", nil, address)
	})
	switch {
	case errors.Is(err, errLongHome):
		return nil, err
	case errors.Is(err, fs.ErrPermission):
		return nil, fmt.Errorf("%s belongs to another user; give each user a home of their own", h.Socket())
	case err != nil:
		return nil, ErrNotRunning
	}
	client := &Client{Conn: NewConn(socket)}
	if err = auth.CheckPeer(socket); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("%s: %w; give each user a home of their own", h.Socket(), err)
	}
	_ = socket.SetReadDeadline(time.Now().Add(patience))
	if client.Daemon, err = Receive[Greeting](client.Conn, KindGreeting); err != nil {
		_ = socket.Close()
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return nil, fmt.Errorf("the daemon does not answer at %s; end the process `mcpguard daemon run` and try again", h.Socket())
		}
		return nil, ErrNotRunning // it was on its way out
	}
	_ = socket.SetReadDeadline(time.Time{})
	return client, nil
}

// Do sends the request and waits for the reply.
func (c *Client) Do(ctx context.Context, request Request) (Reply, error) {
	defer context.AfterFunc(ctx, func() { _ = c.Close() })()
	request.Version = version.Current()
	var reply Reply
	err := Send(c.Conn, KindRequest, request)
	if err == nil {
		reply, err = Receive[Reply](c.Conn, KindReply)
	}
	switch {
	case ctx.Err() != nil:
		return reply, fmt.Errorf("the daemon (pid %d) did not answer in time; end it and try again", c.Daemon.PID)
	case err != nil:
		return reply, fmt.Errorf("%w: it ended before it answered", ErrNotRunning)
	case reply.Error != "":
		return reply, errors.New(reply.Error)
	}
	return reply, nil
}

// Ask makes one request of the running daemon.
func Ask(ctx context.Context, h home.Dir, request Request) (Greeting, Reply, error) {
	client, err := Dial(h)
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

// Stop ends the daemon and its servers, and returns when they are gone.
func Stop(ctx context.Context, h home.Dir) error {
	if _, _, err := Ask(ctx, h, Request{Op: OpStop}); err != nil {
		return err
	}
	// The reply comes just before the daemon lets go of its lock. An editor may start the next at once.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if lock, err := filelock.Wait(ctx, h.Lock()); err == nil {
		lock.Release()
	}
	return nil
}
