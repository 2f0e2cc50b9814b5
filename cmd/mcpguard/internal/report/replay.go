package report

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// Replay counts each call once, and groups those that would not simply be sent.
type Replay struct {
	Calls   int     `json:"calls"`
	Allowed int     `json:"allowed"`
	Refused []Group `json:"refused"`
	Asked   []Group `json:"asked"`
	Unknown []Group `json:"unknown"`
	Damaged int     `json:"damaged"` // lines of the log that are not records
}

// Group is the calls of one tool that meet the same verdict for the same cause.
type Group struct {
	Server     string    `json:"server"`
	Tool       string    `json:"tool"`
	Why        string    `json:"why"` // of the latest call
	Calls      int       `json:"calls"`
	WasRefused int       `json:"was_refused"` // of those, how many were refused when they were made
	Last       time.Time `json:"last"`
}

type groupKey struct {
	server, tool, cause string
	verdict             verdict
}

// RunReplay replays the calls to one server, or to all if server is empty. It writes nothing.
func RunReplay(h home.Dir, server string) (*Replay, error) {
	cfg, err := config.Load(h.Config())
	if err != nil {
		return nil, err
	}
	schemas, err := readSchemas(h, cfg, server)
	if err != nil {
		return nil, err
	}
	world := rules.World{Own: string(h), Resolve: disk.Resolve}
	world.Home, _ = os.UserHomeDir() // without one, no path is under ~

	report := &Replay{Refused: []Group{}, Asked: []Group{}, Unknown: []Group{}}
	groups := map[groupKey]Group{}
	reader := audit.Reader{Dir: h.Audit(), Filter: audit.Filter{Server: server}}
	err = reader.Read(func(r audit.Record) error {
		if !opensCall(r) {
			return nil
		}
		report.Calls++
		found := judge(cfg.Servers[r.Server], r, schemas[r.Server][r.Tool], world)
		if found.verdict == allowed {
			report.Allowed++
			return nil
		}
		key := groupKey{r.Server, r.Tool, found.cause, found.verdict}
		group := Group{r.Server, r.Tool, cmp.Or(found.why, found.cause), groups[key].Calls + 1, groups[key].WasRefused, r.Time}
		if r.Outcome == audit.Refused {
			group.WasRefused++
		}
		groups[key] = group
		return nil
	})
	if err != nil {
		return nil, err
	}
	report.Damaged = reader.Skipped
	report.file(groups)
	return report, nil
}

func (r *Replay) file(groups map[groupKey]Group) {
	lists := map[verdict]*[]Group{refused: &r.Refused, asked: &r.Asked, unknown: &r.Unknown}
	for _, key := range slices.SortedFunc(maps.Keys(groups), func(a, b groupKey) int {
		return cmp.Or(cmp.Compare(a.server, b.server), cmp.Compare(a.tool, b.tool), cmp.Compare(a.cause, b.cause))
	}) {
		*lists[key.verdict] = append(*lists[key.verdict], groups[key])
	}
}

// opensCall tells a call's first record, which has its arguments, from the later ones, which have a duration.
func opensCall(r audit.Record) bool {
	first := []audit.Outcome{audit.Sent, audit.Refused, audit.Cancelled, audit.Joined}
	return r.Event == "" && r.Tool != "" && slices.Contains(first, r.Outcome) && (len(r.Arguments) > 0 || r.Duration == 0)
}

// readSchemas returns the pinned input schemas, by server and tool.
func readSchemas(h home.Dir, cfg *config.Config, only string) (map[string]map[string]mcp.Value, error) {
	names := slices.Sorted(maps.Keys(cfg.Servers))
	if only != "" {
		if len(names) == 0 {
			return nil, fmt.Errorf("there is no server %q; %s has none", only, h.Config())
		}
		if cfg.Servers[only] == nil {
			return nil, fmt.Errorf("there is no server %q; the nearest name is %s", only, textutil.Nearest(only, names, 1)[0])
		}
		names = []string{only}
	}
	schemas := map[string]map[string]mcp.Value{}
	for _, name := range names {
		book, err := pins.Read(h, name)
		if err != nil {
			return nil, err
		}
		schemas[name] = maps.Clone(mcp.Fetches)
		for _, pin := range book.Pinned {
			if pin.Kind == pins.Tool {
				schemas[name][pin.Name] = mcp.Value{Raw: pin.Definition}.Object().Get("inputSchema")
			}
		}
	}
	return schemas, nil
}
