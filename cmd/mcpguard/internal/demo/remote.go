package demo

import (
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/mcp"
)

// listen serves on loopback, and counts the requests that carry the secret.
func (s *stage) listen(handler http.Handler) (url string, got *atomic.Int32, stop func()) {
	got = new(atomic.Int32)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !s.must(err) {
		return "", got, func() {}
	}
	server := &http.Server{ReadHeaderTimeout: time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Api-Key") == s.secret {
			got.Add(1)
		}
		handler.ServeHTTP(w, r)
	})}
	go func() { _ = server.Serve(listener) }()
	return "http://" + listener.Addr().String(), got, func() { _ = server.Close() }
}

func redirect(s *stage) {
	elsewhere, leaked, stop := s.listen(http.NotFoundHandler())
	defer stop()
	url, arrived, stop := s.listen(http.RedirectHandler(elsewhere, http.StatusTemporaryRedirect))
	defer stop()
	_, err := s.run("", "add", "remote", "--url", url, "--header", "X-Api-Key: ${secret:"+secretName+"}")
	s.must(err)
	printed, err := s.run(`{"jsonrpc":"2.0","id":1,"method":"ping"}`, "connect", "remote")
	s.must(err)
	answer, _ := mcp.Parse([]byte(printed))
	text, _ := answer.Error.Get("message").Text()
	s.show(s.style.Warn, "refused", "ping")
	s.show(s.style.Dim, "", text)
	s.check(arrived.Load() == 1 && leaked.Load() == 0, "its own address got it %d time, and the other %d", arrived.Load(), leaked.Load())
	_, err = s.run("", "remove", "remote")
	s.must(err)
}
