package egress

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Serve answers proxy requests until l or the proxy is closed.
func (p *Proxy) Serve(l net.Listener) {
	p.accept(l, func(conn net.Conn) { p.serveHTTP(conn, p.proxy) })
}

// Forwards returns the listed addresses on loopback, each as a literal and a port.
func (p *Proxy) Forwards() (addresses []string) {
	for _, pattern := range p.listed {
		if addr, _ := hosts.LoopbackAddr(pattern.Host); pattern.Loopback() {
			addresses = append(addresses, hosts.Target{Host: addr.String(), Port: pattern.Port}.String())
		}
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}

// Forward joins each connection to address, one of Forwards, until l or the proxy is closed.
// A brokered address goes through the broker here too, since some clients use no proxy for loopback.
func (p *Proxy) Forward(l net.Listener, address string) {
	p.accept(l, func(conn net.Conn) {
		to, err := p.admit(address)
		if err == nil && p.broker.serves(to) {
			p.intercept(conn, to)
			return
		}
		var far net.Conn
		if err == nil {
			dialled := to
			if to.Host == "127.0.0.1" {
				dialled.Host = "localhost" // which is ::1 as well, if that is how it was listed
			}
			far, err = p.fence.Dial(p.ctx, "tcp", dialled.String())
		}
		if p.decide(to, err); err != nil {
			_ = conn.Close()
			return
		}
		p.join(conn, far)
	})
}

// accept hands each connection to serve, which must see that it is closed.
func (p *Proxy) accept(l net.Listener, serve func(net.Conn)) {
	defer context.AfterFunc(p.ctx, func() { _ = l.Close() })()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) || err != nil && p.ctx.Err() != nil {
			return
		} else if err != nil {
			time.Sleep(100 * time.Millisecond) // out of descriptors, for now
			continue
		}
		select {
		case p.slots <- struct{}{}:
			stop := context.AfterFunc(p.ctx, func() { _ = conn.Close() })
			go serve(&wrapped{conn, conn, sync.OnceFunc(func() { stop(); <-p.slots })})
		default:
			p.decide(hosts.Target{}, refuse("the server has %d connections open, which is the limit", limits.EgressConnections))
			_ = conn.Close()
		}
	}
}

// wrapped is a connection that is read through something else, or whose end someone waits for.
type wrapped struct {
	net.Conn
	reader io.Reader
	closed func()
}

func buffered(conn net.Conn, reader *bufio.Reader) net.Conn { return &wrapped{conn, reader, func() {}} }

func (w *wrapped) Read(p []byte) (int, error) { return w.reader.Read(p) }
func (w *wrapped) CloseWrite() error          { return closeWrite(w.Conn) }
func (w *wrapped) Close() error               { w.closed(); return w.Conn.Close() }

func closeWrite(conn io.Closer) error {
	if half, ok := conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return conn.Close()
}

// join copies both ways until both have ended, or one has failed.
func (p *Proxy) join(near, far io.ReadWriteCloser) {
	end := func() { _, _ = near.Close(), far.Close() }
	defer end()
	defer context.AfterFunc(p.ctx, end)()
	pour := func(to, from io.ReadWriteCloser) {
		if _, err := io.Copy(to, from); err != nil || closeWrite(to) != nil {
			end()
		}
	}
	var back sync.WaitGroup
	back.Go(func() { pour(near, far) })
	pour(far, near)
	back.Wait()
}

// serveHTTP starts to serve the requests of one connection.
func (p *Proxy) serveHTTP(conn net.Conn, handle http.HandlerFunc) {
	server := &http.Server{
		Handler: handle, BaseContext: func(net.Listener) context.Context { return p.ctx },
		ReadHeaderTimeout: limits.TransferTime, IdleTimeout: limits.EgressIdle, MaxHeaderBytes: limits.HeaderBytes,
		ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols), DisableGeneralOptionsHandler: true,
	}
	server.Protocols.SetHTTP1(true)
	_ = server.Serve(&single{conn: conn})
}

// single is a listener with one connection.
type single struct {
	conn  net.Conn
	taken bool
}

func (s *single) Accept() (net.Conn, error) {
	if s.taken {
		return nil, net.ErrClosed
	}
	s.taken = true
	return s.conn, nil
}
func (s *single) Close() error   { return nil }
func (s *single) Addr() net.Addr { return s.conn.LocalAddr() }
