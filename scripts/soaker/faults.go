package main

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// A round is one fault, and the calls that are made around it.
type round struct {
	*soak
	random *rand.Rand
	calls  int
}

type fault struct {
	name string
	do   func(*round)
}

// The first two end the daemon.
var faults = []fault{
	{"daemon killed", func(r *round) { r.replaceDaemon(syscall.SIGKILL) }},
	{"daemon stopped", func(r *round) { r.replaceDaemon(syscall.SIGTERM) }},
	{"servers killed", (*round).killServers},
	{"shim killed", (*round).killShim},
	{"launch edited", func(r *round) { r.config.editions[r.random.IntN(len(servers))]++; r.configure("") }},
	{"bad edit", func(r *round) { r.configure("[not toml"); r.status(); r.flow(); r.configure("") }},
	{"tool hidden", (*round).hideTool},
	{"tool revoked", func(r *round) { r.revoke(&r.toolRevoked, eagerServer, "revocable") }},
	{"server revoked", func(r *round) { r.revoke(&r.serverRevoked, eagerServer) }},
	{"lazy start", (*round).startLazily},
	{"idle stop", (*round).goIdle},
	{"tokens expired", func(r *round) { r.midFlow(); r.remote.Expire(); r.awaitRemote() }},
	{"connections cut", func(r *round) { r.midFlow(); r.remote.CutConnections(); r.api.CloseClientConnections() }},
	{"keychain locked", (*round).lockKeychain},
	{"disk full", (*round).fillDisk},
	{"daemon paused", (*round).pause},
	{"clock moved", (*round).moveClock},
}

// breakThings deals the faults like a shuffled deck, again and again. The second half of the calls meets
// one daemon, so that what it leaks adds up. It returns that daemon's memory after each round.
func (s *soak) breakThings(calls int) (memory []int) {
	const callsADeck = 25_000
	random := rand.New(rand.NewPCG(s.seed, 1<<63)) //nolint:gosec // seeded to repeat
	decks, dealt := max(calls/2/callsADeck, 1), map[string]int{}
	for half, deck := range [][]fault{slices.Clone(faults), slices.Clone(faults[2:])} {
		daemon, rounds := s.startDaemon(), decks*len(deck)
		for i := range rounds {
			if i%len(deck) == 0 {
				random.Shuffle(len(deck), func(a, b int) { deck[a], deck[b] = deck[b], deck[a] })
			}
			r, f := &round{s, random, calls/2*(i+1)/rounds - calls/2*i/rounds}, deck[i%len(deck)]
			r.allow(r.calls * 2 / 3) // the fault meets these
			f.do(r)
			r.flow()
			dealt[f.name]++
			if half == 1 {
				memory = append(memory, s.memory(daemon))
			}
			s.must(s.ledger.faults())
		}
	}
	var counts []string
	for _, f := range faults {
		counts = append(counts, fmt.Sprint(f.name, " ", dealt[f.name]))
	}
	fmt.Println("faults:", strings.Join(counts, ", "))
	return memory
}

func (r *round) allow(calls int) {
	r.calls -= calls
	r.ledger.allowed.Add(int64(calls))
}

// flow returns once the rest of the round's calls have begun.
func (r *round) flow() {
	r.allow(r.calls)
	r.await("calls to be made", func() bool { return r.ledger.allowed.Load() <= 0 })
}

// midFlow returns while the rest of the round's calls are being made.
func (r *round) midFlow() {
	half := int64(r.calls / 2)
	r.allow(r.calls)
	for began := r.ledger.allowed.Load(); began > half; began = r.ledger.allowed.Load() {
		r.await("calls to be made", func() bool { return r.ledger.allowed.Load() < began })
	}
}

func (s *soak) signal(pid int, signal syscall.Signal) {
	if process, err := os.FindProcess(pid); err == nil && pid > 1 {
		_ = process.Signal(signal) // it may have just ended
		_ = process.Release()
	}
}

func (r *round) replaceDaemon(signal syscall.Signal) {
	pid := r.startDaemon()
	r.midFlow()
	r.daemonDown.during(func() {
		r.signal(pid, signal)
		r.await("the daemon's end", func() bool { return processes()[pid] == "" })
		r.startDaemon()
	})
}

func (r *round) killServers() {
	sessions := r.status().Sessions
	r.midFlow()
	for _, session := range sessions {
		if r.random.IntN(5) == 0 {
			r.signal(session.PID, syscall.SIGKILL)
		}
	}
}

func (r *round) pick(fits func(*editor) bool) *editor {
	fitting := slices.DeleteFunc(slices.Clone(r.editors), func(e *editor) bool { return !fits(e) })
	return fitting[r.random.IntN(len(fitting))]
}

func (r *round) killShim() {
	e := r.pick(func(e *editor) bool { return e.front != byHTTP })
	r.midFlow()
	e.wire.(*shim).kill()
	e.using.Lock()
	defer e.using.Unlock()
	e.close()
	e.open()
}

func (r *round) hideTool() {
	r.config.hide = true
	r.configure("")
	r.status()
	r.toolHidden.during(r.flow)
	r.config.hide = false
	r.configure("")
}

func (r *round) revoke(inForce *window, access ...string) {
	r.command("", append([]string{"revoke"}, access...)...)
	inForce.during(r.flow)
	r.command("", append([]string{"restore", "--yes"}, access...)...)
}

// startLazily opens a session again until it has its tools and no process. A crash drops the records.
func (r *round) startLazily() {
	e := r.pick(func(e *editor) bool { return e.server == lazyServer && e.ownsItsServer() })
	e.using.Lock()
	defer e.using.Unlock()
	r.await(e.name+" to open with no process", func() bool {
		e.close()
		e.open()
		return slices.Equal(e.states(), []string{"stopped"})
	})
}

func (r *round) goIdle() {
	e := r.pick(func(e *editor) bool { return e.server == idleServer && e.ownsItsServer() })
	e.using.Lock()
	defer e.using.Unlock()
	r.await("the server of "+e.name+" to stop", func() bool { return !slices.Contains(e.states(), "running") })
}

// awaitRemote sees a refresh through. A kill between the issuer's answer and its storing would lose any client's login.
func (r *round) awaitRemote() {
	e := r.pick(func(e *editor) bool { return e.server == remoteServer })
	r.await("the remote server to work", func() bool {
		e.succeeds("tools/list", "")
		return e.call("echo", false) == answered
	})
}

// lockKeychain has the tokens expire meanwhile, so that a refresh token may be spent with nowhere to put the next.
func (r *round) lockKeychain() {
	r.keyring.Lock()
	r.remote.Expire()
	r.flow()
	r.keyring.Unlock()
	r.awaitRemote()
}

// pause is how a laptop's sleep looks to the daemon: its timers all fall due at once.
func (r *round) pause() {
	pause := exec.Command("sh", "-c", `kill -STOP "$0" && sleep 1 && kill -CONT "$0"`, fmt.Sprint(r.startDaemon()))
	r.midFlow()
	r.must(pause.Run())
}

// clockFile is read by the package time, as scripts/soak has built it.
func (s *soak) clockFile() string { return filepath.Join(filepath.Dir(s.self), "clock") }

// moveClock sets the wall clock of every process to another day, ahead and behind in turn.
func (r *round) moveClock() {
	const hour, day = 60 * 60, 24 * 60 * 60
	shift := day + hour + r.random.Int64N(day)
	if r.shift > 0 {
		shift = -shift
	}
	file, err := os.OpenFile(r.clockFile(), os.O_WRONLY, 0)
	r.must(err)
	r.midFlow()
	r.must(errors.Join(binary.Write(file, binary.NativeEndian, shift), file.Close()))
	r.shift = shift
	r.awaitRemote()
	var last struct{ Time time.Time }
	r.must(json.Unmarshal(r.command("", "log", "--json", "-n", "1"), &last))
	if info, err := os.Stat(file.Name()); err != nil || last.Time.Sub(info.ModTime()).Abs() < 24*time.Hour {
		r.ledger.fail("the run shows too little", "the daemon's clock has not moved: %v", err)
	}
}

// fillDisk has every write of the daemon's to a file fail.
func (r *round) fillDisk() {
	pid := fmt.Sprint(r.startDaemon())
	r.must(exec.Command("prlimit", "--pid", pid, "--fsize=0:").Run())
	r.flow()
	r.must(exec.Command("prlimit", "--pid", pid, "--fsize=unlimited:").Run())
}
