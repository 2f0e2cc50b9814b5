package egress

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// relay sends one request on, and its reply back. It is the only way that a real value leaves, and
// the transport has verified the host's certificate before it writes any of it.
func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, scheme string, to hosts.Target) {
	out := outgoing(r, scheme, to)
	brokered := p.broker.serves(to)
	if control := http.NewResponseController(w); out.Body != nil {
		_ = control.EnableFullDuplex() // a host may answer before it has read the body
		out.Body = io.NopCloser(r.Body)
		defer func() { drain(control, r.Body); _ = r.Body.Close() }()
	}
	hidden := echoes(func() (*mask.Swap, error) { return nothingHidden, nil })
	if brokered {
		hidden = func() (*mask.Swap, error) { return p.broker.latest(r.Context()) }
		_, unread := hidden() // its reply could not be searched
		if err := cmp.Or(p.broker.swap(out, to), unread); err != nil {
			p.fail(w, to, err)
			return
		}
		askLegibly(out.Header)
	}
	sendOnce(out.Header)
	reply, err := p.fence.RoundTrip(out)
	if unverified, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		err = refuse("its certificate cannot be trusted, so nothing was sent: %v", unverified.Err)
	} else if err == nil {
		defer reply.Body.Close()
		if brokered {
			err = makeLegible(reply)
		}
	} else if brokered && strings.Contains(err.Error(), `"`) {
		err = errors.New("the connection failed, or the reply is not HTTP") // the quote may be a piece of an echo
	}
	swap, unread := hidden()
	if err = cmp.Or(err, unread); err != nil {
		p.fail(w, to, err)
		return
	}
	p.decide(to, nil)
	maskHeader(swap, reply.Header)
	if reply.StatusCode == http.StatusSwitchingProtocols {
		p.upgrade(w, reply, hidden, brokered)
	} else {
		pass(w, reply, hidden, swap.KeepsLength())
	}
}

func outgoing(r *http.Request, scheme string, to hosts.Target) *http.Request {
	out := r.Clone(r.Context())
	out.RequestURI, out.Close, out.Trailer = "", false, nil
	out.URL.Scheme, out.URL.Host, out.URL.User, out.URL.Opaque = scheme, to.String(), nil, ""
	out.Host = strings.TrimSuffix(to.String(), withPort("", scheme))
	if r.ContentLength == 0 {
		out.Body = nil
	}
	dropHopHeaders(out.Header)
	out.Header.Del("Expect") // we have answered it by reading the body
	if strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		out.Header.Set("Connection", "Upgrade")
		out.Header.Set("Upgrade", "websocket")
	}
	if out.Header["User-Agent"] == nil {
		out.Header.Set("User-Agent", "") // or Go adds its own
	}
	return out
}

// sendOnce hides from Go's transport the headers for which it would send a write again by itself. It knows
// them only by their usual capitals, which mean nothing to a host.
func sendOnce(h http.Header) {
	for _, name := range []string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values := h[name]; values != nil {
			h[strings.ToLower(name)] = values
			delete(h, name)
		}
	}
}

func dropHopHeaders(h http.Header) {
	for name := range strings.SplitSeq(strings.Join(h["Connection"], ",")+
		",Connection,Keep-Alive,Proxy-Authenticate,Proxy-Authorization,Proxy-Connection,Te,Trailer,Transfer-Encoding,Upgrade", ",") {
		h.Del(strings.TrimSpace(name))
	}
}

// askLegibly asks for a reply in which an echo can be found: whole, and packed only as we can unpack.
func askLegibly(h http.Header) {
	encoding := "identity"
	if strings.Contains(h.Get("Accept-Encoding"), "gzip") {
		encoding = "gzip"
	}
	h.Set("Accept-Encoding", encoding)
	for _, name := range []string{"Range", "If-Range", "Sec-Websocket-Extensions"} {
		h.Del(name)
	}
}

// makeLegible unpacks a reply, or refuses one in which an echo could hide.
func makeLegible(reply *http.Response) error {
	encoding := strings.ToLower(strings.Join(reply.Header["Content-Encoding"], ","))
	switch {
	case reply.StatusCode == http.StatusPartialContent:
		return refuse("the request was sent, but its reply is a part of a body, which cannot be searched for " +
			"the secret")
	case reply.StatusCode == http.StatusSwitchingProtocols:
		if !strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") ||
			reply.Header["Sec-Websocket-Extensions"] != nil {
			return refuse("the request was sent, but the host turned to a protocol that cannot be searched for " +
				"the secret")
		}
	case encoding == "" || encoding == "identity" || reply.ContentLength == 0 ||
		reply.Request.Method == http.MethodHead:
	case encoding == "gzip":
		unpacked, err := gzip.NewReader(reply.Body)
		reply.Body = unpacked
		if errors.Is(err, io.EOF) {
			reply.Body = http.NoBody
		} else if err != nil {
			return err
		}
		reply.Header.Del("Content-Encoding")
		reply.ContentLength = -1
	default:
		return refuse("the request was sent, but its reply is compressed in a way that cannot be searched for " +
			"the secret")
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// pass writes a reply as it arrives.
func pass(w http.ResponseWriter, reply *http.Response, hidden echoes, keepsLength bool) {
	dropHopHeaders(reply.Header)
	header := w.Header()
	header["Content-Type"] = nil // or Go guesses one
	maps.Copy(header, reply.Header)
	header.Del("Content-Length")
	if reply.ContentLength >= 0 && len(reply.Trailer) == 0 && (keepsLength || reply.Request.Method == http.MethodHead) {
		header.Set("Content-Length", strconv.FormatInt(reply.ContentLength, 10))
	}
	w.WriteHeader(reply.StatusCode)
	control, body := http.NewResponseController(w), stream{hidden: hidden}
	if reply.ContentLength < 0 {
		_ = control.Flush() // a stream's first event may be long in coming
	}
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := reply.Body.Read(buffer[:])
		ended := errors.Is(err, io.EOF)
		ready, unmasked := body.next(buffer[:n], ended)
		if _, failed := w.Write(ready); ended && unmasked == nil {
			break
		} else if unmasked != nil || failed != nil || control.Flush() != nil || err != nil {
			panic(http.ErrAbortHandler) // so that a body that was cut short does not pass for a whole one
		}
	}
	if swap, err := hidden(); err == nil {
		for name, values := range maskHeader(swap, reply.Trailer) {
			header[http.TrailerPrefix+name] = values
		}
	}
}

func (p *Proxy) upgrade(w http.ResponseWriter, reply *http.Response, hidden echoes, brokered bool) {
	far, ok := reply.Body.(io.ReadWriteCloser)
	if !ok {
		panic(http.ErrAbortHandler)
	}
	conn, rest, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	var head bytes.Buffer
	_ = reply.Header.Write(&head)
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\n%s\r\n", &head)
	if brokered {
		far = &webSocket{ReadWriteCloser: far, hidden: hidden}
	}
	p.join(buffered(conn, rest.Reader), far)
}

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
