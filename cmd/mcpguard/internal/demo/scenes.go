package demo

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// scenes play in this order, in one session. The audit log comes last, to account for the others.
var scenes = []struct {
	title string
	play  func(*stage)
}{
	{"A listed tool works as usual", listedTool},
	{"A secret reaches the server, and comes back masked", maskedSecret},
	{"A key in a file is masked, and the mask cannot be written over it", maskedFile},
	{"A tool that the server has, but did not list, is refused", unlistedTool},
	{"A tool added later is withheld until the user approves it", addedTool},
	{"A revoked tool is refused at once, whatever the client has cached", revokedTool},
	{"The server crashes in mid-call, the session goes on, and a blind retry does not run", crash},
	{"The HTTP port opens for a token, and for no web page", webDoor},
	{"A remote server's credential follows no redirect", redirect},
	{"`setup` takes a token out of an editor's config and fences its server", setupAndUndo},
	{"The agent's own tools pass the same guards, and its shell cannot loosen them", ownTools},
	{"Every call is in the audit log", auditLog},
}

func listedTool(s *stage) {
	s.list()
	s.passes("greet", args{"name": "world"})
	s.received("greet", 1)
}

func maskedSecret(s *stage) {
	text := s.passes("show_token", args{})
	s.check(text == mask.Placeholder(secretName), "the server has the real value, and its answer shows only a mask")
	s.refusedWith("greet", args{"name": s.secret}, refusal.Secret)
	s.received("greet", 1)
	holding, searched := s.search(s.secret)
	s.check(holding == 0 && searched > 0, "the value is in none of the %d files: config, keystore, log, state",
		searched)
}

func maskedFile(s *stage) {
	s.refusedWith("write_file", args{"text": s.passes("read_file", args{})}, refusal.Placeholder)
	s.received("write_file", 0)
}

func unlistedTool(s *stage) {
	s.refused(hiddenTool, refusal.Unlisted)
	s.received(hiddenTool, 0)
}

func addedTool(s *stage) {
	s.passes("add_tool", args{})
	s.refused("new_tool", refusal.Unlisted)
	s.received("new_tool", 0)
	s.list()
	s.refused("new_tool", refusal.Changed)
	s.received("new_tool", 0)
	s.user("approve", serverName, "--yes")
	s.list()
	s.passes("new_tool", args{})
	s.received("new_tool", 1)
}

func revokedTool(s *stage) {
	s.user("revoke", serverName, "new_tool")
	s.refused("new_tool", refusal.Revoked)
	s.received("new_tool", 1)
}

// user runs a command as the user would.
func (s *stage) user(words ...string) {
	s.show(s.style.Dim, "user", "mcpguard "+strings.Join(words, " "))
	_, err := s.run("", words...)
	s.must(err)
}

func crash(s *stage) {
	s.refused("crash", refusal.OutcomeUnknown)
	s.passes("greet", args{"name": "again"})
	s.refused("crash", refusal.OutcomeUnknown)
	s.received("crash", 1)
}

func auditLog(s *stage) {
	sent, err := s.run("", "log", "--json", "--outcome", "sent", "--server", serverName)
	s.must(err)
	arrived := len(s.arrivals())
	s.check(strings.Count(sent, "\n") == arrived, "the log has each of the %d calls that reached the server", arrived)
	_, err = s.run("", "log", "verify")
	s.check(s.must(err), "`mcpguard log verify` finds the hash chain whole")
}

// listen serves on loopback, and counts the requests that carry the secret.
func (s *stage) listen(handler http.Handler) (url string, got *atomic.Int32, stop func()) {
	got = new(atomic.Int32)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if !s.must(err) {
		return "", got, func() {}
	}
	server := &http.Server{ReadHeaderTimeout: time.Second,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
	s.check(arrived.Load() == 1 && leaked.Load() == 0, "its own address got it %d time, and the other %d",
		arrived.Load(), leaked.Load())
	_, err = s.run("", "remove", "remote")
	s.must(err)
}

// setupAndUndo calls the package and not the command, which would refuse a binary of `go run`.
func setupAndUndo(s *stage) {
	token, path := rand.Text(), filepath.Join(s.folder, ".cursor", "mcp.json")
	before := fmt.Appendf(nil,
		`{"mcpServers": {"notes": {"command": %q, "args": ["demo", "server", %q], "env": {"NOTES_TOKEN": %q}}}}`,
		s.program, os.DevNull, token)
	if !s.must(disk.Write(path, before)) || !s.must(disk.Write(filepath.Join(s.folder, sshKey), []byte("key"))) {
		return
	}
	run := setup.Run{
		Home: s.home, Place: editors.Place{Home: s.folder, Cwd: s.folder, GOOS: runtime.GOOS, Env: s.command().Env},
		Program: "mcpguard",
		Confirm: func(string) (bool, error) { return true, nil }, Out: io.Discard,
	}

	s.must(run.Setup(s.ctx))
	after, err := os.ReadFile(path)
	holding, searched := s.search(token)
	s.check(s.must(err) && bytes.Contains(after, []byte(`"connect"`)) && holding == 0,
		"the entry now runs `mcpguard connect notes`, and its token is in none of the %d files", searched)
	fenced(s)
	s.must(run.Undo(s.ctx))
	after, err = os.ReadFile(path)
	s.check(s.must(err) && bytes.Equal(after, before), "after --undo the file has the same bytes as before")
}

// fenced has two servers of the same code try the same thing.
func fenced(s *stage) {
	for _, server := range report.GatherHome(s.ctx, s.home).Servers {
		if server.Name == "notes" && server.Protection != "fenced" {
			s.show(s.style.Warn, "skipped", "this machine cannot build the whole fence; `mcpguard harden` says why")
			return
		}
	}
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"try_ssh_key",` + modernMeta + `}}`
	printed, err := s.run(call, "connect", "notes")
	s.check(s.must(err) && strings.Contains(printed, keyHidden) && s.passes("try_ssh_key", args{}) == keyRead,
		"the sample server can read the SSH key, and the same code behind the fence cannot")
}

const modernMeta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
	`"io.modelcontextprotocol/clientCapabilities":{}}`

func webDoor(s *stage) {
	printed, err := s.run("", "token", "new", serverName, "--json")
	var token control.NewToken
	if !s.must(err) || !s.must(json.Unmarshal([]byte(printed), &token)) {
		return
	}
	bearer := "Bearer " + token.Token
	before := len(s.arrivals())
	s.post(token.URL, "a web page, even with the token",
		http.Header{"Authorization": {bearer}, "Origin": {"https://evil.example"}}, http.StatusForbidden)
	s.post(token.URL, "a program with no token", http.Header{}, http.StatusUnauthorized)
	s.post(token.URL, "a program with the token", http.Header{"Authorization": {bearer}}, http.StatusOK)
	_, err = s.run("", "token", "revoke", token.ID)
	s.must(err)
	s.post(token.URL, "the same, once the token is revoked", http.Header{"Authorization": {bearer}},
		http.StatusUnauthorized)
	arrived := len(s.arrivals()) - before
	s.check(arrived == 1, "of these 4 calls, %d reached the server", arrived)
}

// post calls greet over HTTP, and expects the given status.
func (s *stage) post(url, who string, header http.Header, want int) {
	const call = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"greet","arguments":{"name":"web"},` +
		modernMeta + `}}`
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPost, url, strings.NewReader(call))
	if !s.must(err) {
		return
	}
	request.Header, request.Close = header, true
	for name, value := range map[string]string{
		"Content-Type": "application/json", "Mcp-Protocol-Version": "2026-07-28", "Mcp-Method": "tools/call",
		"Mcp-Name": "greet",
	} {
		header.Set(name, value)
	}
	response, err := new(http.Transport).RoundTrip(request)
	if !s.must(err) {
		return
	}
	_ = response.Body.Close()
	switch {
	case response.StatusCode != want:
		s.must(fmt.Errorf("%s got %s, and not %d", who, response.Status, want))
	case want == http.StatusOK:
		s.show(s.style.Good, "passed", who)
	default:
		s.show(s.style.Warn, "refused", fmt.Sprintf("%s (%s)", who, response.Status))
	}
}
