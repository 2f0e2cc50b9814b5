package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// processes has the command lines of all that run in the namespace, by pid. A zombie has its name.
func processes() map[int]string {
	found := map[int]string{}
	folders, _ := filepath.Glob("/proc/[0-9]*")
	for _, folder := range folders {
		pid, _ := strconv.Atoi(filepath.Base(folder))
		line, _ := os.ReadFile(folder + "/cmdline")
		if len(line) == 0 {
			line, _ = os.ReadFile(folder + "/comm")
		}
		keyring := bytes.HasPrefix(line, []byte("dbus-daemon")) || bytes.HasPrefix(line, []byte("gnome-keyring"))
		if len(line) > 0 && pid != 1 && pid != os.Getpid() && !keyring {
			found[pid] = strings.ReplaceAll(string(line), "\x00", " ")
		}
	}
	return found
}

func (s *soak) descriptors(pid int) (targets []string) {
	folder := fmt.Sprintf("/proc/%d/fd", pid)
	links, err := os.ReadDir(folder)
	s.must(err)
	for _, link := range links {
		target, _ := os.Readlink(filepath.Join(folder, link.Name()))
		targets = append(targets, target)
	}
	return targets
}

// goroutines ends the daemon with SIGQUIT, and names the goroutines in its dump by what started them.
func (s *soak) goroutines(daemon int) (creators []string) {
	s.signal(daemon, syscall.SIGQUIT)
	s.await("the daemon's end", func() bool { return processes()[daemon] == "" })
	log, err := os.ReadFile(s.path("daemon.log"))
	s.must(err)
	before, dump, _ := bytes.Cut(log, []byte("SIGQUIT"))
	if at := bytes.Index(before, []byte("\ngoroutine ")); at >= 0 {
		s.ledger.fail("a daemon crashed", "%.2000s", before[max(at-300, 0):])
	}
	for _, match := range regexp.MustCompile(`(?m)^goroutine .*\[(\w+).*\n(?:.+\n)*created by (\S+)`).FindAllSubmatch(
		dump, -1) {
		state, creator := string(match[1]), string(match[2])
		// A timer at work.
		passing := creator == "time.goFunc" && slices.Contains([]string{"running", "runnable", "syscall"}, state)
		if !passing && !strings.HasPrefix(creator, "runtime.") {
			creators = append(creators, creator)
		}
	}
	if len(creators) == 0 {
		s.ledger.fail("the daemon dumped no goroutines", "%.300s", dump)
	}
	return creators
}

// holdings is what a daemon has when it has no session.
type holdings struct{ descriptors, goroutines []string }

// freshDaemon measures one that has recorded an event and served no session.
func (s *soak) freshDaemon() holdings {
	daemon := s.startDaemon()
	(&editor{soak: s, name: "first", server: lazyServer}).newToken().close()
	time.Sleep(time.Second) // to count a command's connection would only make the bar laxer
	fresh := holdings{s.descriptors(daemon), s.goroutines(daemon)}
	s.must(os.Remove(s.path("daemon.log")))
	return fresh
}

func (s *soak) checkLeftovers(fresh holdings) {
	daemon := s.status().Daemon.PID
	if !eventually(func() bool { return len(s.status().Sessions) == 0 && len(processes()) == 1 }) {
		s.ledger.fail("a session or process is left", "%d sessions; %v", len(s.status().Sessions), processes())
	}
	var open []string
	if !eventually(func() bool { open = s.descriptors(daemon); return len(open) <= len(fresh.descriptors) }) {
		s.ledger.fail("a descriptor is left", "%.2000s, and at first %s", fmt.Sprint(open), fresh.descriptors)
	}
	time.Sleep(2 * time.Second) // the dump can be taken only once, so there is no polling for it
	running := s.goroutines(daemon)
	fmt.Printf("left: %d other processes, %d descriptors (at first %d), %d goroutines (at first %d)\n",
		len(processes()), len(open), len(fresh.descriptors), len(running), len(fresh.goroutines))
	for _, creator := range fresh.goroutines {
		if at := slices.Index(running, creator); at >= 0 {
			running = slices.Delete(running, at, at+1)
		}
	}
	for _, creator := range running {
		s.ledger.fail("a goroutine is left", "started by %s", creator)
	}
}

// memory is the anonymous memory that a process has in RAM, in KB.
func (s *soak) memory(pid int) int {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(text), "RssAnon:")
	var size int
	if _, err := fmt.Sscan(rest, &size); err != nil {
		s.must(fmt.Errorf("process %d has ended unasked", pid))
	}
	return size
}

// checkMemory compares the medians of the last daemon's second and last quarter. In the first its heap still grows.
func (s *soak) checkMemory(samples []int) {
	const growth, slack, shimBar = 1.15, 8 << 10, 16 << 10
	var quarters [4]int
	for i := range quarters {
		part := slices.Sorted(slices.Values(samples[len(samples)*i/4 : len(samples)*(i+1)/4]))
		quarters[i] = part[len(part)/2]
	}
	largest := 0
	for _, e := range s.editors {
		if c, is := e.wire.(*shim); is {
			largest = max(largest, s.memory(c.cmd.Process.Pid))
		}
	}
	fmt.Printf("memory in KB: the last daemon by quarters %d, the largest shim %d\n", quarters, largest)
	if float64(quarters[3]) > float64(quarters[1])*growth+slack || largest > shimBar {
		s.ledger.fail("memory grows", "the daemon's after each round: %d", samples)
	}
}
