package report

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/results"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// Usage is the use of every known tool.
type Usage struct {
	Since        time.Time `json:"since,omitzero"` // the oldest record of the log
	Tools        []Tool    `json:"tools"`          // by server, and then the most called first
	Clashes      []Clash   `json:"clashes"`
	Tokens       int       `json:"tokens"`            // of the tools that are not hidden
	UnusedTokens int       `json:"unused_tokens"`     // of those, the unused ones
	Unpinned     []string  `json:"unpinned"`          // servers whose tools are known only by their calls
	Damaged      int       `json:"damaged"`           // lines of the log that are not records
	Problem      string    `json:"problem,omitempty"` // with the config, whose last good version then counts
}

// Tool is one tool of one server.
type Tool struct {
	Server    string         `json:"server"`
	Name      string         `json:"name"`
	Calls     int            `json:"calls"`  // that were sent to the server
	Errors    int            `json:"errors"` // of those, the ones that failed or were lost
	Refused   int            `json:"refused"`
	MedianMS  float64        `json:"median_ms"`
	SlowestMS float64        `json:"slowest_ms"`
	LastUsed  time.Time      `json:"last_used,omitzero"`
	Tokens    int            `json:"tokens"` // 0 if the tool is not pinned
	Access    control.Access `json:"access"` // the loosest of any session; empty if only the log knows the tool
	Varies    bool           `json:"varies"` // by session
	Hidden    bool           `json:"hidden"`
	Unused    bool           `json:"unused"` // offered to clients, and none has tried to call it

	pinned time.Time
	times  times
	open   int // calls that were sent, and have not ended
}

// Clash is a name that several servers offer.
type Clash struct {
	Name    string   `json:"name"`
	Servers []string `json:"servers"`
}

// GatherUsage reports on one server, or on all if server is empty. It writes nothing and needs no daemon.
func GatherUsage(ctx context.Context, h home.Dir, server string) (*Usage, error) {
	cfg, problem := configInForce(h)
	if problem != nil && len(cfg.Servers) == 0 {
		return nil, problem
	}
	if server != "" {
		if _, err := cfg.Server(server); err != nil {
			return nil, err
		}
	}
	report, err := gatherUsage(h, cfg, askDecisions(ctx, h, cfg), server)
	if err == nil && problem != nil {
		report.Problem = problem.Error()
	}
	return report, err
}

// Usage is GatherUsage of every server, by the config and the decisions of this status.
func (r *Status) Usage() (*Usage, error) {
	return gatherUsage(home.Dir(r.Home), r.config, r.Access, "")
}

func gatherUsage(h home.Dir, cfg *config.Config, decisions []control.Decision, server string) (*Usage, error) {
	report := &Usage{Tools: []Tool{}, Clashes: []Clash{}, Unpinned: []string{}}
	servers := map[string]map[string]*Tool{}
	offered := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		tools, err := pinnedTools(h, name)
		if err != nil {
			return nil, err
		}
		if server == "" || server == name {
			servers[name] = tools
			if len(tools) == 0 {
				report.Unpinned = append(report.Unpinned, name)
			}
		}
		for _, each := range byTool(decisions, name) {
			d := each[0]
			tool := cmp.Or(tools[d.Tool], &Tool{Server: name, Name: d.Tool})
			tool.Access, tool.Varies, tools[d.Tool] = d.Access, each[len(each)-1].Access != d.Access, tool
			if d.Access.Offered() {
				offered[d.Tool] = append(offered[d.Tool], name)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(offered)) {
		if by := offered[name]; len(by) > 1 && (server == "" || slices.Contains(by, server)) {
			report.Clashes = append(report.Clashes, Clash{name, by})
		}
	}
	if err := report.readLog(h, servers); err != nil {
		return nil, err
	}
	for name, tools := range servers {
		for _, tool := range tools {
			report.add(*tool, cfg.Servers[name])
		}
	}
	slices.SortFunc(report.Tools, func(a, b Tool) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name))
	})
	return report, nil
}

func pinnedTools(h home.Dir, server string) (map[string]*Tool, error) {
	book, err := pins.Read(h, server)
	if err != nil {
		return nil, err
	}
	tools := map[string]*Tool{}
	for _, pin := range book.Pinned {
		if pin.Kind == pins.Tool {
			tools[pin.Name] = &Tool{
				Server: server, Name: pin.Name, Tokens: results.Tokens(pin.Definition), pinned: pin.Since,
			}
		}
	}
	return tools, nil
}

func (r *Usage) readLog(h home.Dir, servers map[string]map[string]*Tool) error {
	reader := audit.Reader{Dir: h.Audit(), Brief: true}
	err := reader.Read(func(record audit.Record) error {
		if r.Since.IsZero() || record.Time.Before(r.Since) {
			r.Since = record.Time
		}
		tools := servers[record.Server]
		tool := tools[record.Tool]
		// Only a call that was sent shows that a tool exists: a refused one may be a guess.
		_, isFetch := mcp.Fetches[record.Tool]
		if tool == nil && tools != nil && !isFetch && record.Outcome == audit.Sent && len(tools) < limits.Pins {
			tool = &Tool{Server: record.Server, Name: record.Tool}
			tools[record.Tool] = tool
		}
		if tool != nil && record.Outcome != "" {
			tool.count(&record)
		}
		return nil
	})
	r.Damaged = reader.Skipped
	return err
}

func (t *Tool) count(record *audit.Record) {
	if record.Time.After(t.LastUsed) {
		t.LastUsed = record.Time
	}
	switch outcome := record.Outcome; {
	case outcome == audit.Sent:
		t.Calls++
		t.open++
	case outcome == audit.Refused, outcome == audit.Unknown && t.open == 0: // a retry that was warned, and not sent
		t.Refused++
	case outcome == audit.Unknown, outcome == audit.Error:
		t.Errors++
	}
	if slices.Contains([]audit.Outcome{audit.OK, audit.Error, audit.AfterCancel}, record.Outcome) {
		t.times.add(record.Duration)
	}
	if slices.Contains([]audit.Outcome{audit.OK, audit.Error, audit.Unknown, audit.Cancelled}, record.Outcome) {
		t.open = max(t.open-1, 0)
	}
}

func (r *Usage) add(tool Tool, server *config.Server) {
	tool.MedianMS, tool.SlowestMS = millis(tool.times.median()), millis(tool.times.slowest)
	tool.times = times{}
	tool.Hidden = !tool.Access.Offered() && (tool.Access != "" || !server.Shows(tool.Name))
	// The log cuts a long name, so it cannot show that such a tool was never called.
	tool.Unused = !tool.Hidden && tool.LastUsed.IsZero() && len(tool.Name) <= limits.AuditNameBytes
	if !tool.Hidden {
		r.Tokens += tool.Tokens
	}
	if tool.Unused {
		r.UnusedTokens += tool.Tokens
	}
	r.Tools = append(r.Tools, tool)
}

func millis(d time.Duration) float64 { return float64(d.Microseconds()) / 1000 }

// times counts durations rounded to three significant digits, so it stays small however long the log is.
type times struct {
	counts  map[time.Duration]int
	total   int
	slowest time.Duration
}

func (t *times) add(d time.Duration) {
	unit := time.Microsecond
	for d/unit >= 1000 {
		unit *= 10
	}
	if t.counts == nil {
		t.counts = map[time.Duration]int{}
	}
	t.counts[d.Round(unit)]++
	t.total++
	t.slowest = max(t.slowest, d)
}

// median is the lower of the middle two, if there are two.
func (t *times) median() time.Duration {
	seen := 0
	for _, d := range slices.Sorted(maps.Keys(t.counts)) {
		seen += t.counts[d]
		if 2*seen >= t.total {
			return min(d, t.slowest)
		}
	}
	return 0
}
