package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
)

// An outcome is one of these, or the reason of a refusal.
type outcome string

const (
	answered  outcome = "answered"
	cancelled outcome = "cancelled"
	cut       outcome = "cut off"
	unknown   outcome = "outcome_unknown"
)

type entry struct {
	tool      string
	outcome   outcome
	forbidden bool // by what was in force from its start to its end
	logged    bool
	arrivals  int
}

// ledger has every call, by its number, and every check that failed.
type ledger struct {
	allowed atomic.Int64 // calls that may still begin

	mu       sync.Mutex
	calls    []entry
	failures map[string][]string // by check
}

func (l *ledger) mayCall() bool {
	left := l.allowed.Load()
	return left > 0 && (l.allowed.CompareAndSwap(left, left-1) || l.mayCall())
}

func (l *ledger) begin(tool string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls = append(l.calls, entry{tool: tool})
	return len(l.calls) - 1
}

func (l *ledger) end(n int, result outcome, forbidden bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.calls[n].outcome, l.calls[n].forbidden = result, forbidden
}

func (l *ledger) fail(check, format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failures == nil {
		l.failures = map[string][]string{}
	}
	l.failures[check] = append(l.failures[check], fmt.Sprintf(format, args...))
}

func (l *ledger) faults() (all error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, check := range slices.Sorted(maps.Keys(l.failures)) {
		cases := l.failures[check]
		all = errors.Join(all, fmt.Errorf("FAILED: %s (%d)\n\t%s", check, len(cases),
			strings.Join(cases[:min(len(cases), 3)], "\n\t")))
	}
	return all
}

// checkCalls holds what the clients were told against what the servers got, and what the log says.
func (s *soak) checkCalls() {
	l := &s.ledger
	arrivals, err := os.Open(s.arrivals())
	s.must(err)
	defer arrivals.Close()
	s.eachLine(arrivals, func(line []byte) error {
		n, err := strconv.Atoi(string(line))
		l.calls[n].arrivals++
		return err
	})
	log := s.prepare("log", "--json", "--outcome", "sent")
	sent, err := log.StdoutPipe()
	s.must(errors.Join(err, log.Start()))
	unnumbered := map[string]int{} // by tool; while the keychain is locked, the log keeps no argument's value
	s.eachLine(sent, func(line []byte) error {
		var record struct {
			Tool      string
			NamesOnly bool `json:"names_only"`
			Arguments struct{ N int }
		}
		err := json.Unmarshal(line, &record)
		if record.NamesOnly {
			unnumbered[record.Tool]++
		} else {
			l.calls[record.Arguments.N].logged = true
		}
		return err
	})
	s.must(log.Wait())

	outcomes, ran, barred, arrived := map[outcome]int{}, map[string]bool{}, map[string]bool{}, 0
	for n, c := range l.calls {
		outcomes[c.outcome]++
		arrived += c.arrivals
		if c.arrivals > 0 && !c.logged && unnumbered[c.tool] > 0 {
			unnumbered[c.tool]--
			c.logged = true
		}
		ran[c.tool], barred[c.tool] = ran[c.tool] || c.outcome == answered, barred[c.tool] || c.forbidden
		refused := !slices.Contains([]outcome{answered, cancelled, cut, unknown}, c.outcome)
		for _, check := range [...]struct {
			name   string
			failed bool
		}{
			{"a call ran twice", c.arrivals > 1},
			{"a refused call arrived", refused && c.arrivals > 0},
			{"a forbidden call arrived", c.forbidden && c.arrivals > 0},
			{"a call was answered, and never arrived", c.outcome == answered && c.arrivals == 0},
			{"a call arrived, and is not in the log", c.arrivals > 0 && !c.logged},
		} {
			if check.failed {
				l.fail(check.name, "call %d: %+v", n, c)
			}
		}
	}
	// Refusing everything would pass the checks above.
	if outcomes[answered] < len(l.calls)/2 || !ran["revocable"] || !ran["editable"] || !barred["revocable"] ||
		!barred["editable"] || !ran["asking"] || !barred["asking"] {
		l.fail("the run shows too little", "answered %v, forbidden %v", ran, barred)
	}
	var counts []string
	for _, o := range slices.Sorted(maps.Keys(outcomes)) {
		counts = append(counts, fmt.Sprint(o, " ", outcomes[o]))
	}
	fmt.Printf("outcomes: %s\narrived: %d\n", strings.Join(counts, ", "), arrived)

	var verdict struct{ Records int }
	output, err := s.prepare("log", "verify", "--json").Output()
	if err = errors.Join(err, json.Unmarshal(output, &verdict)); err != nil || verdict.Records < arrived {
		l.fail("the log does not verify", "%v: %.1000s", err, output)
	}
	fmt.Printf("log: %d records\n", verdict.Records)
}

func (s *soak) eachLine(from io.Reader, take func([]byte) error) {
	lines := bufio.NewScanner(from)
	for lines.Scan() {
		s.must(take(lines.Bytes()))
	}
	s.must(lines.Err())
}
