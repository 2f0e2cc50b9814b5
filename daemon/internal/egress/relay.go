package egress

import (
	"bytes"
	"compress/gzip"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/hosts"
)

// relay sends one request on, and its reply back. It is the only way that a real value leaves, and
// the transport has verified the host's certificate before it writes any of it.
func (p *Proxy) relay(w http.ResponseWriter, r *http.Request, scheme string, to hosts.Target) {
	out := outgoing(r, scheme, to)
	brokered := p.broker.serves(to)
	var hidden masks
	if brokered {
		var err error
		if hidden, err = p.broker.swap(out, to); err != nil {
			p.fail(w, to, err)
			return
		}
		askLegibly(out.Header)
	}
	if control := http.NewResponseController(w); out.Body != nil {
		_ = control.EnableFullDuplex() // a host may answer before it has read the body
		defer func() { _, _ = control.Flush(), r.Body.Close() }()
	}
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
	if err != nil {
		p.fail(w, to, err)
		return
	}
	p.decide(to, nil)
	if reply.StatusCode == http.StatusSwitchingProtocols {
		p.upgrade(w, reply, hidden)
	} else {
		pass(w, reply, hidden)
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
		return refuse("the request was sent, but its reply is a part of a body, which cannot be searched for the secret")
	case reply.StatusCode == http.StatusSwitchingProtocols:
		if !strings.EqualFold(reply.Header.Get("Upgrade"), "websocket") || reply.Header["Sec-Websocket-Extensions"] != nil {
			return refuse("the request was sent, but the host turned to a protocol that cannot be searched for the secret")
		}
	case encoding == "" || encoding == "identity" || reply.ContentLength == 0 || reply.Request.Method == http.MethodHead:
	case encoding == "gzip":
		unpacked, err := gzip.NewReader(reply.Body)
		if reply.Body = unpacked; errors.Is(err, io.EOF) {
			reply.Body = http.NoBody
		} else if err != nil {
			return err
		}
		reply.Header.Del("Content-Encoding")
		reply.ContentLength = -1
	default:
		return refuse("the request was sent, but its reply is compressed in a way that cannot be searched for the secret")
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([32 << 10]byte) }}

// pass writes a reply as it arrives.
func pass(w http.ResponseWriter, reply *http.Response, hidden masks) {
	dropHopHeaders(reply.Header)
	header := w.Header()
	header["Content-Type"] = nil // or Go guesses one
	maps.Copy(header, hidden.header(reply.Header))
	header.Del("Content-Length")
	if reply.ContentLength >= 0 && len(reply.Trailer) == 0 && (hidden.keepLength() || reply.Request.Method == http.MethodHead) {
		header.Set("Content-Length", strconv.FormatInt(reply.ContentLength, 10))
	}
	w.WriteHeader(reply.StatusCode)
	control, body := http.NewResponseController(w), stream{masks: hidden}
	if reply.ContentLength < 0 {
		_ = control.Flush() // a stream's first event may be long in coming
	}
	buffer := buffers.Get().(*[32 << 10]byte)
	defer buffers.Put(buffer)
	for {
		n, err := reply.Body.Read(buffer[:])
		ended := errors.Is(err, io.EOF)
		if _, failed := w.Write(body.next(buffer[:n], ended)); ended {
			break
		} else if failed != nil || control.Flush() != nil || err != nil {
			panic(http.ErrAbortHandler) // so that a body that was cut short does not pass for a whole one
		}
	}
	for name, values := range hidden.header(reply.Trailer) {
		header[http.TrailerPrefix+name] = values
	}
}

func (p *Proxy) upgrade(w http.ResponseWriter, reply *http.Response, hidden masks) {
	far, ok := reply.Body.(io.ReadWriteCloser)
	if !ok {
		panic(http.ErrAbortHandler)
	}
	conn, rest, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	var head bytes.Buffer
	_ = hidden.header(reply.Header).Write(&head)
	fmt.Fprintf(conn, "HTTP/1.1 101 Switching Protocols\r\n%s\r\n", &head)
	if hidden != nil {
		far = &webSocket{ReadWriteCloser: far, masks: hidden}
	}
	p.join(buffered(conn, rest.Reader), far)
}
