package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/testkit/keychaintest"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

// world is what surrounds mcpguard: a keyring, a remote server with its issuer, an API, a user and an agent.
type world struct {
	keyring *keychaintest.Session
	remote  *oauthtest.Server
	api     *httptest.Server

	brokered, hooked atomic.Int64 // requests that had the real key, and outputs that a hook masked
}

// asTest lets the soak use a test's keyring.
type asTest struct{ *soak }

func (asTest) Helper()                    {}
func (asTest) Cleanup(func())             {} // the namespace ends with the soak
func (asTest) Context() context.Context   { return context.Background() }
func (t asTest) Skip(args ...any)         { t.Fatal(args...) }
func (t asTest) Fatal(args ...any)        { t.must(errors.New(fmt.Sprint(args...))) }
func (t asTest) Setenv(key, value string) { t.must(os.Setenv(key, value)) }

func (s *soak) startWorld() {
	s.keyring = keychaintest.New(asTest{s})
	s.keyring.StartBus()
	s.keyring.StartKeyring()
	far := newResponder(s.arrivals(), io.Discard, s.secret, "")
	s.remote = oauthtest.Start(oauthtest.Options{Rotate: true, Answer: func(request []byte) []byte {
		answer, _ := far.respond(request)
		return []byte(answer)
	}})
	s.api = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer "+s.apiKey {
			s.ledger.fail("the API did not get its key", "%q", r.Header.Get("Authorization"))
		}
		s.brokered.Add(1)
		_, _ = io.WriteString(w, s.apiKey)
	}))
	s.api.Config.ErrorLog = log.New(io.Discard, "", 0) // of the handshakes that a fault cuts
	s.api.StartTLS()
	s.must(os.WriteFile(filepath.Join(s.home, "ca.pem"),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.api.Certificate().Raw}), 0o600))
}

// logIn happens once, so the remote server works at the end only if no fault has lost the login.
func (s *soak) logIn() {
	login := s.prepare("login", remoteServer, "--no-browser")
	stdout, err := login.StdoutPipe()
	login.Stderr = login.Stdout
	s.must(errors.Join(err, login.Start()))
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if address := regexp.MustCompile(`http://\S+code_challenge\S+`).FindString(lines.Text()); address != "" {
			_, err := oauthtest.Browser(address)
			s.must(err)
		}
	}
	s.must(login.Wait())
}

// answerQuestions is the user, who approves the calls with even numbers.
func (s *soak) answerQuestions(done <-chan struct{}) {
	for ; len(done) == 0; time.Sleep(100 * time.Millisecond) {
		for _, call := range s.status().Waiting {
			answer := []string{"deny", call.ID}
			if call.Arguments.N%2 == 0 {
				answer = []string{"approve", call.ID, "--yes"}
			}
			_ = s.prepare(answer...).Run() // a fault may have ended the wait
		}
	}
}

// runHooks is an agent whose own shell prints the secret. A hook that says nothing would let that through.
func (s *soak) runHooks() {
	for n := 0; !s.over.Load(); n++ {
		hook := s.prepare("hook")
		hook.Stdin = strings.NewReader(fmt.Sprintf(`{"session_id":"s","transcript_path":"/t","cwd":%q,`+
			`"permission_mode":"default","hook_event_name":"PostToolUse","tool_name":"Bash","tool_use_id":"call_%d",`+
			`"tool_input":{"command":"cat notes"},"tool_response":{"stdout":%q,"stderr":""}}`, hook.Dir, n, s.secret))
		output, _ := hook.CombinedOutput()
		if len(output) == 0 || s.leaks(output) {
			s.ledger.fail("a hook let a secret through", "it said %.300q", output)
		} else if bytes.Contains(output, []byte("masked")) {
			s.hooked.Add(1)
		}
		time.Sleep(200 * time.Millisecond)
	}
}

func (s *soak) leaks(text []byte) bool {
	return bytes.Contains(text, []byte(s.secret)) || bytes.Contains(text, []byte(s.apiKey))
}

// checkWorld searches every file of the home for what was planted or issued, and sees that each part was used.
func (s *soak) checkWorld() {
	issued, home := s.remote.Secrets(), os.DirFS(s.home)
	s.must(fs.WalkDir(home, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		text, err := fs.ReadFile(home, path)
		holds := func(secret string) bool { return bytes.Contains(text, []byte(secret)) }
		if s.leaks(text) || slices.ContainsFunc(issued, holds) {
			s.ledger.fail("a secret is in a file", "%s", path)
		}
		return err
	}))
	if mounts, _ := os.ReadFile("/proc/self/mounts"); bytes.Contains(mounts, []byte(s.home)) {
		s.ledger.fail("a mount is left", "%s", mounts)
	}
	refreshes := int64(s.remote.Count(oauthtest.Refresh))
	used := fmt.Sprintf("%d refreshes, %d brokered requests, %d hooks", refreshes, s.brokered.Load(), s.hooked.Load())
	if min(refreshes, s.brokered.Load(), s.hooked.Load()) == 0 {
		s.ledger.fail("the run shows too little", "%s", used)
	}
	fmt.Println("besides:", used)
}
