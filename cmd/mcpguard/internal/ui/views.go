package ui

import (
	"context"
	"fmt"
	"html/template"
	"io/fs"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/review"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// show answers with one view as HTML, which the shell's script puts in place.
func (p *page) show(w http.ResponseWriter, r *http.Request) {
	name, status := r.PathValue("name"), report.GatherStatus(r.Context(), p.home)
	v := view{Name: name, Status: status, Chores: chores(status)}
	var err error
	switch name {
	case "needs":
		v.Needs, err = p.needs(r.Context(), status)
	case "servers":
		v.Servers, err = p.servers(status)
	case "activity":
		v.Activity, err = p.activity(r.URL.Query())
	case "call":
		v.Call, err = p.call(r.URL.Query())
	default:
		http.Error(w, "There is no such page. Choose one above.", http.StatusNotFound)
		return
	}
	if err != nil {
		v.Problem = err.Error()
	}
	var out strings.Builder
	if err := templates().ExecuteTemplate(&out, "view", v); err != nil {
		http.Error(w, textutil.Escape(err.Error()), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	fmt.Fprint(w, visible(out.String()))
}

// view is what the templates get. Of the last four, only the named one is set.
type view struct {
	Name    string
	Status  *report.Status
	Chores  []report.Need
	Problem string

	Needs    needs
	Servers  []server
	Activity activity
	Call     call
}

// templates have no line breaks or tabs of their own, so every one in their output came from data.
var templates = sync.OnceValue(func() *template.Template {
	all := template.New("").Funcs(template.FuncMap{
		"count": textutil.Count, "title": review.Title, "arguments": review.Arguments, "join": strings.Join,
		"clock": clock, "took": took, "number": number, "cut": textutil.Cut, "hasPrefix": strings.HasPrefix,
		"split": strings.Split, "odd": func(n int) bool { return n%2 == 1 }, "inOrder": inOrder,
	})
	names, _ := fs.Glob(assets, "assets/*.tmpl")
	layout := regexp.MustCompile(`\r?\n\t*`)
	for _, name := range names {
		text, _ := assets.ReadFile(name)
		template.Must(all.New(name).Parse(layout.ReplaceAllString(string(text), " ")))
	}
	return all
})

// visible spells out control, invisible and direction-changing characters. It is given the whole view,
// so that no template can forget it. Blank lines are spelt and not kept, or they could push text out of sight.
func visible(html string) string {
	var out strings.Builder
	for line := range strings.Lines(html) {
		out.WriteString(textutil.Escape(line))
		if strings.TrimSpace(line) != "" {
			out.WriteByte('\n')
		}
	}
	return out.String()
}

var rightToLeft = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(
		`[\x{590}-\x{8ff}\x{fb1d}-\x{fdff}\x{fe70}-\x{fefc}\x{10800}-\x{10fff}\x{1e800}-\x{1efff}]+`)
})

// inOrder sets each right-to-left word apart. Otherwise two of them, and what is between, change places.
func inOrder(text string) template.HTML {
	return template.HTML(rightToLeft().ReplaceAllString(template.HTMLEscapeString(text), "<bdi>$0</bdi>")) //nolint:gosec // it is escaped first
}

// clock is a time of day, with the date unless it is today's. Ages would change the page every second.
func clock(t time.Time) string {
	t = t.Local()
	if t.Format(time.DateOnly) == time.Now().Format(time.DateOnly) {
		return t.Format(time.TimeOnly)
	}
	return t.Format("Jan 2, 15:04")
}

func took(d time.Duration) string {
	switch {
	case d <= 0:
		return ""
	case d < time.Second:
		return fmt.Sprintf("%.3g ms", min(d.Seconds()*1000, 999))
	}
	return fmt.Sprintf("%.1f s", d.Seconds())
}

func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

// first is the start of a list, and how many items follow.
func first[T any](list []T, most int) (_ []T, more int) {
	return list[:min(len(list), most)], max(len(list)-most, 0)
}

type needs struct {
	Waiting          []control.Ticket
	Blocked          []control.Destination
	Changed, Arrived []card
	Flows            []report.Flow // of the agents that hold all three
	Tasks            []report.Task
	More             int // of all but the cards, those that are not shown
	Problems         []string
}

// card is what one button approves: of one server, the changes, or else what is in use already.
type card struct {
	review.Server
	Digests []string // of exactly what the card shows
	More    int
	bytes   int
}

func (p *page) needs(ctx context.Context, status *report.Status) (n needs, err error) {
	var calls, hosts, flows, tasks int
	n.Waiting, calls = first(status.Waiting, limits.PageCards)
	n.Blocked, hosts = first(status.Blocked, limits.PageCards)
	n.Flows, flows = first(slices.DeleteFunc(status.Flows, func(f report.Flow) bool {
		return !f.AllThree
	}), limits.PageCards)
	n.Tasks, tasks = first(status.Tasks, limits.PageCards)
	n.More = calls + hosts + flows + tasks
	pending, err := review.Gather(ctx, p.home, "")
	if err != nil {
		return n, err
	}
	n.Problems = slices.DeleteFunc(pending.Problems, func(text string) bool {
		return slices.ContainsFunc(status.Needs, func(need report.Need) bool {
			return strings.Contains(need.Text, text)
		})
	})
	for _, s := range pending.Servers {
		changed, arrived := card{}, card{}
		changed.Name, arrived.Name = s.Name, s.Name
		changed.Changes = slices.DeleteFunc(s.Changes, func(c review.Change) bool {
			return !changed.takes(c.Digest, c.Diff)
		})
		arrived.Arrivals = slices.DeleteFunc(s.Arrivals, func(a review.Arrival) bool {
			return !arrived.takes(a.Digest, a.Diff)
		})
		arrived.Drift = slices.DeleteFunc(s.Drift, func(d review.Drift) bool { return !arrived.takes(d.Digest, nil) })
		if len(changed.Digests)+changed.More > 0 {
			n.Changed = append(n.Changed, changed)
		}
		if len(arrived.Digests)+arrived.More > 0 {
			n.Arrived = append(n.Arrived, arrived)
		}
	}
	return n, nil
}

// takes puts an item on the card whole, or leaves it off, and so unapproved.
func (c *card) takes(digest string, diff []review.Field) bool {
	bytes := c.bytes
	for _, field := range diff {
		bytes += len(field.Path)
		for _, span := range field.Spans {
			bytes += len(span.Text)
		}
	}
	if len(c.Digests) == limits.PageCards || bytes > limits.PageDiffBytes {
		c.More++
		return false
	}
	c.Digests, c.bytes = append(c.Digests, digest), bytes
	return true
}

// chores are the needs that take a terminal. The others have cards of their own.
func chores(status *report.Status) []report.Need {
	return slices.DeleteFunc(slices.Clone(status.Needs), func(need report.Need) bool {
		blocked := slices.ContainsFunc(status.Blocked, func(d control.Destination) bool {
			return d.Server == need.Server && need.Fix == d.Fix && strings.Contains(need.Text, " "+d.Host+d.Path+" ")
		})
		return blocked || need.Fix == ledger.Everything.RestoreCommand() ||
			strings.HasPrefix(need.Fix, "mcpguard approve ") || strings.HasPrefix(need.Fix, "mcpguard review ")
	})
}

// Count is the number beside "Needs you": what status lists there, less the emergency stop, which has a banner.
func (v view) Count() int {
	if v.Stopped() {
		return len(v.Status.Needs) - 1
	}
	return len(v.Status.Needs)
}

// Stopped reports whether the emergency stop is on.
func (v view) Stopped() bool { return slices.Contains(v.Status.Revoked, ledger.Everything) }

type server struct {
	report.Server
	Revoked bool // by name, as against by the emergency stop
	Open    []control.Session
	Used    []tool
	More    int // tools that are not shown

	Calls, Tokens, UnusedTokens int
}

type tool struct {
	report.Tool
	Revoked bool
}

func (t tool) Median() time.Duration { return time.Duration(t.MedianMS * float64(time.Millisecond)) }

// servers lists them even if their use cannot be read, since the switches must still work.
func (p *page) servers(status *report.Status) (list []server, err error) {
	use, err := report.GatherUsage(p.home, "")
	if err != nil {
		use = new(report.Usage)
	}
	for _, each := range status.Servers {
		s := server{Server: each, Revoked: slices.Contains(status.Revoked, ledger.Access{Server: each.Name})}
		for _, session := range status.Sessions {
			if session.Server == s.Name {
				s.Open = append(s.Open, session)
			}
		}
		taken := status.Revoked.Tools(s.Name)
		for _, t := range use.Tools {
			if t.Server != s.Name {
				continue
			}
			s.Used, s.Calls = append(s.Used, tool{t, slices.Contains(taken, t.Name)}), s.Calls+t.Calls
			if !t.Hidden {
				s.Tokens += t.Tokens
			}
			if t.Unused {
				s.UnusedTokens += t.Tokens
			}
		}
		s.Used, s.More = first(s.Used, limits.PageTools)
		// By name, or a switch would move when its tool is called.
		slices.SortFunc(s.Used, func(a, b tool) int { return strings.Compare(a.Name, b.Name) })
		list = append(list, s)
	}
	return list, err
}
