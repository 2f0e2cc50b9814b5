// Command soaker loads mcpguard, breaks things at random, and then accounts for every call.
// scripts/soak builds and runs it. It starts itself again to be the servers.
package main

import (
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"
)

// patience bounds every wait. It only turns a hang into a failure, so it is generous.
const patience = 60 * time.Second

type soak struct {
	self, mcpguard string
	home, secret   string
	apiKey         string // is brokered
	seed           uint64
	world

	editors []*editor
	ledger  ledger
	config  settings
	shift   int64 // of the wall clock, in seconds
	working sync.WaitGroup
	over    atomic.Bool

	daemonDown, toolRevoked, toolHidden, serverRevoked window
}

func main() {
	s := &soak{secret: rand.Text(), apiKey: rand.Text()}
	flag.StringVar(&s.mcpguard, "mcpguard", "mcpguard", "the `binary` to test")
	flag.Uint64Var(&s.seed, "seed", 1, "chooses the calls and the faults")
	sessions := flag.Int("sessions", 100, "how many, 24 or more")
	calls := flag.Int("calls", 1_000_000, "how many, 5000 or more")
	limit := flag.Duration("limit", time.Hour, "fail if not done by then")
	flag.Parse()
	switch flag.Arg(0) {
	case "server":
		serve(flag.Arg(1), flag.Arg(2))
		return
	case "child":
		time.Sleep(time.Hour)
		return
	}
	if flag.NArg() > 0 || *sessions < 24 || *calls < 5000 {
		flag.Usage()
		os.Exit(2)
	}
	if os.Getppid() != 1 { // so no other process can be killed, or counted
		s.must(errors.New("this needs a process namespace of its own; run scripts/soak"))
	}
	time.AfterFunc(*limit, func() { s.must(fmt.Errorf("not done after %v", *limit)) })
	s.run(*sessions, *calls)
}

func (s *soak) run(sessions, calls int) {
	var err error
	s.self, err = os.Executable()
	s.must(err)
	s.home, err = os.MkdirTemp("", "soak")
	s.must(err)
	s.must(errors.Join(os.Mkdir(s.path(), 0o700), os.Mkdir(s.project(), 0o700)))
	s.startWorld()
	s.configure("")
	s.command(s.secret, "secret", "set", "soak")
	s.command(s.apiKey, "secret", "set", "api")
	s.logIn()
	fresh := s.freshDaemon()

	began := time.Now()
	for i := range sessions {
		s.editors = append(s.editors, s.newEditor(i))
	}
	var user sync.WaitGroup
	done := make(chan struct{}, 1)
	user.Go(func() { s.answerQuestions(done) })
	s.working.Go(s.runHooks)
	memory := s.breakThings(calls)
	s.over.Store(true)
	s.working.Wait()
	done <- struct{}{}
	user.Wait()
	for _, e := range s.editors {
		s.await(e.name+" to work again", func() bool { return e.call("echo", false) == answered })
	}
	fmt.Printf("seed %d, %d sessions, %d calls in %v\n", s.seed, sessions, len(s.ledger.calls),
		time.Since(began).Round(time.Second))

	s.checkMemory(memory)
	for _, e := range s.editors {
		e.close()
	}
	s.checkLeftovers(fresh)
	s.checkCalls()
	s.checkWorld()
	s.keyring.Stop()
	s.must(s.ledger.faults())
	s.must(os.RemoveAll(s.home))
	fmt.Println("Every check passed.")
}

func (s *soak) path(names ...string) string {
	return filepath.Join(s.home, ".mcpguard", filepath.Join(names...))
}

// must ends the run, and with it the namespace and every process in it.
func (s *soak) must(err error) {
	if err == nil {
		return
	}
	fmt.Fprintln(os.Stderr, "soak:", err)
	if earlier := s.ledger.faults(); earlier != nil && earlier.Error() != err.Error() {
		fmt.Fprintln(os.Stderr, "soak:", earlier)
	}
	if s.home != "" {
		fmt.Fprintf(os.Stderr, "soak: seed %d; the home is kept in %s\n", s.seed, s.home)
	}
	os.Exit(1)
}

func eventually(holds func() bool) bool {
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (s *soak) await(what string, holds func() bool) {
	if !eventually(holds) {
		s.must(errors.New("waited in vain for " + what))
	}
}

// A window is a stretch of time in which something holds. Its count is odd while it is open.
type window struct{ atomic.Uint64 }

func (w *window) during(do func()) {
	w.Add(1)
	do()
	w.Add(1)
}

func (w *window) openSince(then uint64) bool    { return then%2 == 1 && w.Load() == then }
func (w *window) touchedSince(then uint64) bool { return then%2 == 1 || w.Load() != then }
