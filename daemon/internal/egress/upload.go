package egress

import (
	"context"
	"io"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// A host may refuse an upload before it has read it, and hang up. On both of the proxy's connections, the
// failed write must not overtake the answer.

// patiently makes connections that report a failed write only once their answer has had time to be read.
func patiently(dial outbound.Dialer) outbound.Dialer {
	if dial == nil {
		dial = (&net.Dialer{Timeout: limits.Connect}).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		closed := make(chan struct{})
		return &patient{wrapped{conn, conn, sync.OnceFunc(func() { close(closed) })}, closed, sync.Once{}}, nil
	}
}

type patient struct {
	wrapped
	gone   <-chan struct{}
	waited sync.Once
}

func (p *patient) Write(data []byte) (int, error) {
	n, err := p.Conn.Write(data)
	if err != nil {
		p.waited.Do(func() {
			select {
			case <-p.gone:
			case <-time.After(limits.EarlyAnswer):
			}
		})
	}
	return n, err
}

// drain reads the rest of a request that has been answered, for as long as it keeps coming. Most clients
// read no answer before they have sent all.
func drain(control *http.ResponseController, body io.Reader) {
	_ = control.Flush()
	for end := time.Now().Add(limits.TransferTime); time.Now().Before(end); {
		_ = control.SetReadDeadline(time.Now().Add(limits.EarlyAnswer))
		if _, err := io.CopyN(io.Discard, body, 32<<10); err != nil {
			return
		}
	}
}
