// Package retry remembers the calls that may have run and whose answer their client has not had, so that a
// repeat of one does not run unawares.
package retry

import (
	"bytes"
	"crypto/sha256"
	"slices"
	"strconv"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// Memory is one session's. It is not safe for concurrent use, and leaves the disk to Journal.Flush.
type Memory struct {
	Journal *Journal
	Session string

	unsettled []*unsettled
	neverLeft []entry // the calls that waited when the last daemon died
}

// Call is what the memory knows of a call that is still open.
type Call struct {
	Attempt   [16]byte // equal for a call and its retry, which can take the same answer
	Overtaken bool     // another write has followed it

	request   [8]byte
	again     bool // it is a repeat that has been warned of
	note      *note
	unsettled *unsettled
}

// unsettled is a call that was given up.
type unsettled struct {
	attempt   [16]byte
	since     time.Time
	result    *mcp.Message // if it has come
	told      bool         // a retry has had outcome_unknown
	overtaken bool         // by another write, so its result no longer says how things stand
	note      *note
}

func (m *Memory) salted(text string) []byte {
	sum := sha256.Sum256([]byte(m.Session + " " + text))
	return sum[:]
}

// Resume takes up what the session left undone in its last life.
func (m *Memory) Resume() {
	session := [8]byte(m.salted(""))
	for _, n := range m.Journal.givenUp(func(e entry) bool { return e.Session == session }) {
		if n.Stage == stageHeld {
			m.neverLeft = append(m.neverLeft, n.entry)
			m.Journal.erase(n)
		} else {
			m.unsettled = append(m.unsettled, &unsettled{attempt: n.Attempt, since: time.UnixMilli(n.Since), note: n})
		}
	}
}

// Begin knows a call by key, which is equal for the same tool and arguments.
func (m *Memory) Begin(key string, call *mcp.Message) Call {
	form := strconv.FormatBool(call.Modern()) + strconv.FormatBool(call.Params.Get("task").Present())
	return Call{Attempt: [16]byte(m.salted(key + form)), request: [8]byte(m.salted(call.ID.Key()))}
}

// NeverLeft reports whether a call that died with the last daemon is known not to have left it.
func (m *Memory) NeverLeft(c *Call) bool {
	at := slices.IndexFunc(m.neverLeft, func(e entry) bool { return e.Request == c.request && e.Attempt == c.Attempt })
	if at >= 0 {
		m.neverLeft = slices.Delete(m.neverLeft, at, at+1)
	}
	return at >= 0
}

// Recall looks for an earlier call that c repeats. If one is found c must not run, but gets its late result or,
// with none, a warning. Each is given once.
func (m *Memory) Recall(c *Call) (result *mcp.Message, since time.Time, found bool) {
	m.Expire()
	same := func(u *unsettled) bool { return u.attempt == c.Attempt }
	if at := slices.IndexFunc(m.unsettled, func(u *unsettled) bool { return same(u) && u.result != nil }); at >= 0 {
		late := m.unsettled[at]
		c.note, late.note = late.note, nil
		m.forget(func(u *unsettled) bool { return u == late })
		return late.result, late.since, true
	}
	for _, u := range slices.Backward(m.unsettled) {
		if same(u) && !u.told {
			u.told, since, found = true, u.since, true
			m.Journal.erase(u.note)
		}
	}
	if !found {
		c.again = slices.ContainsFunc(m.unsettled, same)
		m.forget(same)
	}
	return nil, since, found
}

// Hold notes a call that has to wait, so that a crash meanwhile leaves no doubt about it. It reports
// whether that is news.
func (m *Memory) Hold(c *Call) bool {
	if c.note != nil {
		return false
	}
	c.note = m.Journal.add(m.entry(c, stageHeld))
	return true
}

// Send notes a call that is about to leave, if it was held or its repeat would matter.
func (m *Memory) Send(c *Call, matters bool) {
	if c.note != nil {
		m.Journal.change(c.note, func(e *entry) { e.Stage = stageSent })
	} else if matters {
		c.note = m.Journal.add(m.entry(c, stageSent))
	}
}

func (m *Memory) entry(c *Call, at stage) entry {
	return entry{Stage: at, Session: [8]byte(m.salted("")), Request: c.request, Attempt: c.Attempt}
}

// Any reports whether a call that was given up is remembered.
func (m *Memory) Any() bool { return len(m.unsettled) > 0 }

// Overtake ends the memory of the calls before a write: one of them made again is meant, as when a file is saved
// as A, B and A. Calls that are repeated together are not before each other, so then they keep their warning, and
// it returns false.
func (m *Memory) Overtake(write *Call) bool {
	for _, u := range m.unsettled {
		if u.attempt != write.Attempt {
			u.overtaken, u.result = true, nil
		}
	}
	if !write.again {
		m.forget(func(u *unsettled) bool { return u.overtaken })
	}
	return !write.again
}

// HandOn lets a retry take a call's place.
func (c *Call) HandOn(heir *Call, sent bool) {
	heir.Overtaken = c.Overtaken
	if sent {
		heir.note, c.note = c.note, nil
	}
}

// Settle returns what to do once a call's answer has been delivered. Any sooner, a crash would lose both the
// answer and the warning.
func (m *Memory) Settle(c *Call) (delivered func()) {
	journal, n := m.Journal, c.note
	c.note = nil
	return func() {
		if n != nil {
			journal.erase(n)
			_ = journal.Flush() // if it fails, the next daemon warns once too often
		}
	}
}

// GiveUp remembers a call that was sent, and that ends without its answer.
func (m *Memory) GiveUp(c *Call) {
	c.unsettled = &unsettled{attempt: c.Attempt, since: time.Now(), overtaken: c.Overtaken, note: c.note}
	m.Journal.giveUp(c.note)
	c.note, m.unsettled = nil, append(m.unsettled, c.unsettled)
	m.Expire()
}

// Late keeps the answer to a call that was given up, for its retry, and returns for how long. An error is most
// often the server's way to confirm the cancellation, and says nothing of what had been done by then.
func (m *Memory) Late(c *Call, answer *mcp.Message) (kept time.Duration) {
	u := c.unsettled
	c.unsettled = nil
	switch {
	case u == nil || u.overtaken || answer.Failed() || !slices.Contains(m.unsettled, u):
		return 0
	case answer.AsksForInput(): // it has stopped to ask, so its retry must run
		m.forget(func(other *unsettled) bool { return other == u })
		return 0
	}
	u.result, _ = mcp.Parse(bytes.Clone(answer.Raw))
	m.Expire()
	return time.Until(u.since.Add(limits.RetryMemory))
}

// Expire forgets what is too old, or too much.
func (m *Memory) Expire() {
	tooMany := len(m.unsettled) - limits.RetryCalls
	m.forget(func(u *unsettled) bool {
		tooMany--
		return tooMany >= 0 || time.Since(u.since) >= limits.RetryMemory
	})
	kept, size := 0, 0
	for _, u := range slices.Backward(m.unsettled) {
		if u.result == nil {
			continue
		}
		kept, size = kept+1, size+len(u.result.Raw)
		if kept > limits.LateResults || size > limits.LateBytes {
			u.result = nil // its retry is still warned
		}
	}
}

func (m *Memory) forget(done func(*unsettled) bool) {
	m.unsettled = slices.DeleteFunc(m.unsettled, func(u *unsettled) bool {
		if !done(u) {
			return false
		}
		m.Journal.erase(u.note)
		return true
	})
}
