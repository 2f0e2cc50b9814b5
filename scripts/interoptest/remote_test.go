//go:build interop && linux

package interoptest

import (
	"context"
	"net"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
)

// portsTaken counts from below the range that the kernel hands out, so that nothing takes the port
// of a server that restarts. The network namespace is the tests' own.
var portsTaken atomic.Int32

func newPort() string { return strconv.Itoa(20000 + int(portsTaken.Add(1))) }

// serve starts a server with one more variable, and waits until it listens. kill ends it at once.
func (m *machine) serve(port, variable string, argv ...string) (kill func()) {
	m.t.Helper()
	cmd := m.command(context.Background(), argv...)
	cmd.Env = append(slices.Clip(cmd.Env), variable)
	m.start(cmd)
	listens := func() bool {
		conn, err := net.Dial("tcp", "127.0.0.1:"+port)
		return err == nil && conn.Close() == nil
	}
	waitFor(m.t, argv[0]+" to listen", listens)
	return func() {
		must(m.t, cmd.Process.Kill())
		waitFor(m.t, argv[0]+" to end", func() bool { return !listens() })
	}
}

// remoteEverything is server-everything in one of its HTTP modes.
type remoteEverything struct{ mode, path string }

var (
	everythingByHTTP = remoteEverything{"streamableHttp", "/mcp"}
	everythingBySSE  = remoteEverything{"sse", "/sse"}
)

// start returns what stands for the server's command: its URL, and a token that it ignores.
func (r remoteEverything) start(m *machine, port string) (server []string, kill func()) {
	m.t.Helper()
	return []string{"http://127.0.0.1:" + port + r.path, "unused"}, m.serve(port, "PORT="+port, everything[0], r.mode)
}

func TestRemoteSameAnswers(t *testing.T) {
	for _, each := range []struct {
		remote  remoteEverything
		library string
		talk    func(*conversation)
	}{
		// In this mode the server sends its first notification before any client has a stream open for it.
		{everythingByHTTP, "typescript", useEverything},
		{everythingByHTTP, "mcp-go", useEverything},
		// mcp-go's client for the old transport cannot answer a server's requests.
		{everythingBySSE, "typescript", talkToEverything},
	} {
		t.Run(each.remote.mode+"/"+each.library, func(t *testing.T) {
			t.Parallel()
			compareFronts(t, libraries[each.library], each.talk, func(m *machine) []string {
				server, _ := each.remote.start(m, newPort())
				return server
			})
		})
	}
}

// TestRemoteSessionSurvivesRestart restarts the server between two calls, so that it forgets the session.
func TestRemoteSessionSurvivesRestart(t *testing.T) {
	for _, remote := range []remoteEverything{everythingByHTTP, everythingBySSE} {
		for front, via := range map[string]route{"stdio": guarded, "HTTP": overHTTP} {
			t.Run(remote.mode+"/"+front, func(t *testing.T) {
				t.Parallel()
				m, port := newMachine(t), newPort()
				server, kill := remote.start(m, port)
				c := m.open(typescript, via(m, "everything", server))
				expect(t, c.do(ask("resources/subscribe", document)), emptyResult)

				for range 2 {
					kill()
					_, kill = remote.start(m, port)
					expect(t, c.do(call("echo", `{"message":"again"}`)), "Echo: again")
					// The server has this tool only after a handshake that offers sampling.
					expect(t, c.do(call("trigger-sampling-request", `{"prompt":"again"}`)), "sampled by the client")
				}
				expect(t, c.do(call("toggle-subscriber-updates", `{}`)), "Started")
				c.await("notifications/resources/updated")
			})
		}
	}
}
