//go:build interop && linux

package interoptest

import (
	"bytes"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
)

// forwardWithToken returns a loopback URL that stands for endpoint, for a client that cannot send a token.
// All else passes as it is: Host, Origin, each event as it comes, and either side's closing of a stream.
func forwardWithToken(t *testing.T, endpoint, token string) string {
	t.Helper()
	target, err := url.Parse(endpoint)
	must(t, err)
	transport := &http.Transport{DisableCompression: true}
	proxy := &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
			r.Out.Header.Set("Authorization", "Bearer "+token)
		},
		Transport:     transport,
		FlushInterval: -1,
		ErrorLog:      log.New(t.Output(), "forwarder: ", 0),
	}
	forwarder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// net/http closes the body when the reply starts, which breaks a stream if the proxy is still reading.
		body, err := io.ReadAll(r.Body)
		if err != nil {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		forwarder.CloseClientConnections()
		forwarder.Close()
		transport.CloseIdleConnections()
	})
	return forwarder.URL + target.RequestURI()
}

func TestForwarderAddsOnlyTheToken(t *testing.T) {
	seen, closed := make(chan *http.Request, 1), make(chan struct{})
	behind := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			close(closed)
		case <-t.Context().Done():
		}
	}))
	t.Cleanup(behind.Close)

	sent, err := http.NewRequest(http.MethodGet, forwardWithToken(t, behind.URL+"/path", "word"), nil)
	must(t, err)
	sent.Host = "foreign.test"
	sent.Header.Set("Origin", "null")
	stream, err := (&http.Client{Timeout: patience}).Do(sent)
	must(t, err)
	must(t, stream.Body.Close())

	got := <-seen
	if got.Host != sent.Host || got.URL.Path != "/path" || got.Header.Get("Origin") != "null" || got.Header.Get("Authorization") != "Bearer word" {
		t.Errorf("the server got %s%s with %v", got.Host, got.URL, got.Header)
	}
	waitFor(t, "the server to see the stream close", func() bool {
		select {
		case <-closed:
			return true
		default:
			return false
		}
	})
}
