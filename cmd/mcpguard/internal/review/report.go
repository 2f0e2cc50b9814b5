package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// Report is what `review --json` prints.
type Report struct {
	Waiting  []control.Ticket `json:"waiting"`
	Servers  []Server         `json:"servers"`  // only those with something to show
	Problems []string         `json:"problems"` // what could not be read

	only    string   // the server that was asked for, if any
	covered []string // every server that was read
}

// Server is what one server has for the user.
type Server struct {
	Name     string         `json:"name"`
	Package  *packages.Info `json:"package,omitempty"`
	Changes  []Change       `json:"changes"`
	Arrivals []Arrival      `json:"arrivals"`
	Drift    []Drift        `json:"drift"`
}

// digests names the changes that wait, and what is in use and only to be looked at.
func (s Server) digests() (changes, looked []string) {
	for _, change := range s.Changes {
		changes = append(changes, change.Digest)
	}
	for _, arrival := range s.Arrivals {
		looked = append(looked, arrival.Digest)
	}
	for _, d := range s.Drift {
		looked = append(looked, d.Digest)
	}
	return changes, looked
}

// Drift is a change in a tool's results. Nothing waits on it.
type Drift struct {
	results.DriftFinding
	Digest string `json:"digest"`
}

// Item is a definition, set against the approved one if there is one.
type Item struct {
	Kind   pins.Kind `json:"kind"`
	Name   string    `json:"name"`
	Digest string    `json:"digest"`
	Since  time.Time `json:"since"`
	Diff   []Field   `json:"diff"`
	Hints  []Hint    `json:"hints"`
}

// Change waits for approval.
type Change struct {
	Item
	New      bool     `json:"new"`
	State    State    `json:"state"`
	Breaking []string `json:"breaking"`
}

// State is what clients get while a change waits.
type State string

// The states.
const (
	Withheld         State = "withheld"
	ServedAsApproved State = "served_as_approved"
	ServedAsItIs     State = "served"
)

// Arrival was pinned without a question, and is in use. Of the first seen, only those with hints count.
type Arrival struct {
	Item
	Via string `json:"via"`
}

var errNoServer = errors.New("there is no server")

// Gather reads the pins of one server, or with no name of all, and asks a running daemon for its waiting calls.
func Gather(ctx context.Context, h home.Dir, only string) (*Report, error) {
	m, err := recall(h)
	if err != nil {
		return nil, err
	}
	r := &Report{Waiting: []control.Ticket{}, Servers: []Server{}, Problems: []string{}, only: only}
	cfg, err := config.InForce(h)
	r.note(err)
	names := slices.Sorted(maps.Keys(cfg.Servers))
	if only != "" && cfg.Servers[only] == nil && config.ValidName(only) == nil {
		names = append(names, only) // pins outlive a server's entry
	}
	books := map[string]pins.Book{}
	for _, name := range names {
		book, err := pins.Read(h, name)
		if err == nil {
			books[name] = *book
		}
		if only != "" && name != only {
			continue
		}
		r.note(err)
		if err == nil {
			r.covered = append(r.covered, name)
		}
	}
	if only != "" && cfg.Servers[only] == nil && len(books[only].Pinned)+len(books[only].Pending)+len(r.Problems) == 0 {
		return nil, fmt.Errorf("%w named %q; `mcpguard status` lists them", errNoServer, only)
	}
	for _, name := range r.covered {
		guards := cfg.Defaults
		if server := cfg.Servers[name]; server != nil {
			guards = server.Guards
		}
		policy := pins.Policy{Pin: guards.Pin, NewTools: guards.NewTools}
		looked := setOf(m.Looked[name])
		s := describe(name, books, policy, looked)
		s.Drift, err = drifted(h, name, looked)
		r.note(err)
		if len(s.Changes)+len(s.Arrivals)+len(s.Drift) > 0 {
			if server := cfg.Servers[name]; server != nil {
				s.Package = packages.Of(h, server)
			}
			r.Servers = append(r.Servers, s)
		}
	}
	tickets, err := waiting(ctx, h)
	r.note(err)
	for _, ticket := range tickets {
		if only == "" || ticket.Server == only {
			r.Waiting = append(r.Waiting, ticket)
		}
	}
	return r, nil
}

func (r *Report) note(problem error) {
	if problem != nil {
		r.Problems = append(r.Problems, problem.Error())
	}
}

func waiting(ctx context.Context, h home.Dir) ([]control.Ticket, error) {
	_, reply, err := control.Ask(ctx, h, control.Request{Op: control.OpStatus})
	if errors.Is(err, control.ErrNotRunning) {
		return nil, nil
	} else if err != nil || reply.Live == nil {
		return nil, err
	}
	return reply.Live.Waiting, nil
}

func describe(name string, books map[string]pins.Book, policy pins.Policy, looked map[string]bool) Server {
	s, owners := Server{Name: name, Changes: []Change{}, Arrivals: []Arrival{}}, ownersBeside(name, books)
	for _, c := range books[name].Pending {
		state := ServedAsApproved
		if c.Withheld(policy) {
			state = Withheld
		} else if c.Old == nil || policy.Pin == "off" {
			state = ServedAsItIs
		}
		before, after := pins.Canonical(c.Old), pins.Canonical(c.New)
		item := Item{c.Kind, c.Name, c.Digest, c.Since, Diff(before, after), Hints(before, after, owners)}
		s.Changes = append(s.Changes, Change{item, c.Old == nil, state, append([]string{}, c.Breaking...)})
	}
	for _, pin := range books[name].Pinned {
		text := pins.Canonical(pin.Definition)
		digest := fmt.Sprintf("%x", sha256.Sum256(append([]byte("pinned "+pin.Kind), text...)))
		leftOut := len(detect.Controls([]byte(pin.Name)))+len(detect.Tags([]byte(pin.Name))) > 0 // so it is not in use
		if pin.Via == pins.ViaApproved || looked[digest] || leftOut {
			continue
		}
		if hints := Hints(nil, text, owners); len(hints) > 0 || pin.Via != pins.ViaFirst {
			s.Arrivals = append(s.Arrivals, Arrival{
				Item{pin.Kind, pin.Name, digest, pin.Since, Diff(nil, text), hints}, pin.Via,
			})
		}
	}
	return s
}

func drifted(h home.Dir, server string, looked map[string]bool) ([]Drift, error) {
	findings, err := results.DriftFindings(h, server)
	list := []Drift{}
	for _, f := range findings {
		if digest := fmt.Sprintf("%x",
			sha256.Sum256(fmt.Appendf(nil, "drift %q %q %d", f.Tool, f.Detail, f.Since.Unix()))); !looked[digest] {
			list = append(list, Drift{f, digest})
		}
	}
	return list, err
}

// ownersBeside gives the server of each pinned tool whose name this server has not had approved as well.
func ownersBeside(server string, books map[string]pins.Book) map[string]string {
	owners := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(books)) {
		for _, pin := range books[name].Pinned {
			if pin.Kind == pins.Tool {
				owners[pin.Name] = name
			}
		}
	}
	for _, pin := range books[server].Pinned {
		if pin.Kind == pins.Tool {
			delete(owners, pin.Name)
		}
	}
	return owners
}

// Shown records that the user has the report before them, so that an approval means this and no more.
func (r *Report) Shown(ctx context.Context, h home.Dir) error {
	if len(r.covered) == 0 {
		return nil
	}
	return remember(ctx, h, func(m memory) {
		for _, name := range r.covered {
			m.Shown[name] = []string{}
		}
		for _, s := range r.Servers {
			m.Shown[s.Name] = append(m.Shown[s.Name], slices.Concat(s.digests())...)
		}
	})
}

var memoryFormat = disk.Format{
	Version: 1, Repair: "it only records what you were shown, so delete it and run `mcpguard review`",
}

// memory is what the user has been shown, as digests by server.
type memory struct {
	disk.Versioned
	Shown  map[string][]string `json:"shown"`  // by the last review, until it is approved
	Looked map[string][]string `json:"looked"` // pins that came in unasked, and have been approved since
}

func (m *memory) Sound() bool { return m.Shown != nil && m.Looked != nil }

func memoryPath(h home.Dir) string { return h.State("review.json") }

func recall(h home.Dir) (m memory, err error) {
	err = memoryFormat.Read(memoryPath(h), &m)
	if err == nil && m.Version == 0 { // there is no file
		m.Shown, m.Looked = map[string][]string{}, map[string][]string{}
	}
	return m, err
}

func remember(ctx context.Context, h home.Dir, change func(memory)) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	lock, err := disk.WaitLock(ctx, h.State("review.lock"))
	if err != nil {
		return fmt.Errorf("cannot record what was shown: %w", err)
	}
	defer lock.Release()
	m, err := recall(h)
	if err != nil {
		return err
	}
	change(m)
	return memoryFormat.Write(memoryPath(h), &m)
}

func setOf(list []string) map[string]bool {
	set := make(map[string]bool, len(list))
	for _, item := range list {
		set[item] = true
	}
	return set
}
