package review

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/desktop"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Approval is one run of `approve`.
type Approval struct {
	Home    home.Dir
	For     time.Duration // grants a waiting call's tool for this long
	Asks    bool          // Confirm puts its question to a person, who reads Out first
	Confirm func(question string) (bool, error)
	Out     io.Writer
}

// ErrForServer means that a time was given for a server's changes.
var ErrForServer = errors.New("--for goes with the id of a waiting call; a server's changes are approved for good")

var errDeclined = errors.New("nothing was approved")

// Run approves the waiting call with this id, or else the changes of the server with this name.
func (a Approval) Run(ctx context.Context, name string) error {
	tickets, err := waiting(ctx, a.Home)
	if err != nil {
		return err
	}
	if at := slices.IndexFunc(tickets, func(t control.Ticket) bool { return t.ID == name }); at >= 0 {
		return a.call(ctx, tickets[at])
	}
	report, err := Gather(ctx, a.Home, name)
	switch {
	case name == "" || errors.Is(err, errNoServer):
		return fmt.Errorf("%q is neither a server nor a call that still waits; see `mcpguard review`", name)
	case err != nil:
		return err
	case len(report.Problems) > 0:
		return errors.New(strings.Join(report.Problems, "\n"))
	case a.For != 0:
		return ErrForServer
	case len(report.Servers) == 0:
		fmt.Fprintf(a.Out, "%s has no changes to approve.\n", name)
		return nil
	}
	return a.server(ctx, report)
}

func (a Approval) confirm(question string) error {
	agreed, err := a.Confirm(question)
	if err == nil && !agreed {
		return errDeclined
	}
	return err
}

func (a Approval) call(ctx context.Context, t control.Ticket) error {
	printTicket(a.Out, desktop.StyleFor(a.Out), t)
	what := "this call, once"
	if a.For != 0 {
		what = textutil.Escape(fmt.Sprintf("this agent's calls to %q, with any arguments, for %v", t.Tool, a.For))
	}
	if err := a.confirm("Allow " + what + "?"); err != nil {
		return err
	}
	if _, _, err := control.Ask(ctx, a.Home, control.Request{Op: control.OpApprove, Name: t.ID,
		TTL: a.For}); err != nil {
		return err
	}
	fmt.Fprintf(a.Out, "Allowed %s. If the agent has stopped waiting, have it try again.\n", what)
	return nil
}

func (a Approval) server(ctx context.Context, report *Report) error {
	s := report.Servers[0]
	m, err := recall(a.Home)
	if err != nil {
		return err
	}
	digests, reviewed := m.Shown[s.Name]
	shown := setOf(digests)
	unseen := slices.IndexFunc(s.Changes, func(c Change) bool { return !shown[c.Digest] })
	switch style := desktop.StyleFor(a.Out); {
	case a.Asks || !reviewed:
		s.print(a.Out, style, true)
		fmt.Fprintln(a.Out, s.heading(style))
		if reviewed && unseen >= 0 {
			fmt.Fprintln(a.Out, style.Warn("This has changed again since your last review."))
		}
		if err := report.Shown(ctx, a.Home); err != nil {
			return err
		}
	case unseen >= 0:
		return fmt.Errorf("nothing was approved: %s has changed again since your last review, in its %s; run "+
			"`mcpguard review %[1]s`",
			s.Name, Title(s.Changes[unseen].Kind, s.Changes[unseen].Name))
	default:
		s.Arrivals = slices.DeleteFunc(s.Arrivals, func(arrival Arrival) bool { return !shown[arrival.Digest] })
		s.Drift = slices.DeleteFunc(s.Drift, func(d Drift) bool { return !shown[d.Digest] })
	}
	what := textutil.Count(len(s.Changes), "change")
	if len(s.Arrivals) > 0 {
		what += " and " + textutil.Count(len(s.Arrivals), "definition") + " already in use"
	}
	if len(s.Drift) > 0 {
		what = strings.TrimPrefix(what+" and ", "0 changes and ") + textutil.Count(len(s.Drift), "change") +
			" in the results"
	}
	if err := a.confirm(fmt.Sprintf("Approve %s of %s?", what, s.Name)); err != nil {
		return err
	}
	if err := a.apply(ctx, s); err != nil {
		return err
	}
	fmt.Fprintf(a.Out, "Approved %s of %s.\n", what, s.Name)
	return nil
}

// apply names each change by its digest, so the daemon refuses one that changed while the user read.
func (a Approval) apply(ctx context.Context, s Server) error {
	changes, looked := s.digests()
	if len(changes) > 0 {
		request := control.Request{Op: control.OpApprovePins, Name: s.Name, Digests: changes}
		if _, err := control.Call(ctx, a.Home, request); err != nil {
			return err
		}
	}
	return remember(ctx, a.Home, func(m memory) {
		delete(m.Shown, s.Name)
		if looked != nil {
			m.Looked[s.Name] = append(m.Looked[s.Name], looked...)
		}
	})
}

// Deny declines a waiting call, or ends a grant.
func Deny(ctx context.Context, h home.Dir, id string) error {
	_, _, err := control.Ask(ctx, h, control.Request{Op: control.OpDeny, Name: id})
	if errors.Is(err, control.ErrNotRunning) {
		return fmt.Errorf("there is no waiting call or grant %q: %w, and both end with it", id, err)
	}
	return err
}

// Label says what a hint points at.
func (h Hint) Label() string { return hintLabels[h.Kind] }

// Words says what the state means to the user.
func (s State) Words() string { return stateWords[s] }

// Argument is one argument of a call, with its value as JSON.
type Argument struct{ Name, Value string }

// Arguments decodes a call's arguments and writes them again, so that no word hides behind \u escapes.
// What is not an object is one argument without a name.
func Arguments(raw []byte) (list []Argument) {
	value := decode(raw)
	object, isObject := value.(map[string]any)
	if !isObject && value != nil && len(raw) > 0 {
		return []Argument{{"", encode(value)}}
	}
	for _, key := range sortedKeys(object) {
		list = append(list, Argument{join("", key), encode(object[key])})
	}
	return list
}

// ApproveShown approves the items with these digests and no others, or nothing if one is no longer there.
// It is for a page, which knows what it showed; what the terminal showed stays as it is remembered.
func ApproveShown(ctx context.Context, h home.Dir, server string, digests []string) error {
	report, err := Gather(ctx, h, server)
	if err != nil {
		return err
	}
	if len(report.Problems) > 0 {
		return errors.New(strings.Join(report.Problems, "; "))
	}
	var changes, looked []string
	if len(report.Servers) > 0 {
		changes, looked = report.Servers[0].digests()
	}
	shown := setOf(digests)
	unseen := func(digest string) bool { return !shown[digest] }
	changes, looked = slices.DeleteFunc(changes, unseen), slices.DeleteFunc(looked, unseen)
	if server == "" || len(digests) == 0 || len(setOf(slices.Concat(changes, looked))) < len(shown) {
		return fmt.Errorf("nothing was approved: what %q offers is no longer what was shown; read it again", server)
	}
	if len(changes) > 0 {
		if _, _, err := control.Ask(ctx, h, control.Request{Op: control.OpApprovePins, Name: server,
			Digests: changes}); err != nil {
			return err
		}
	}
	return remember(ctx, h, func(m memory) { m.Looked[server] = append(m.Looked[server], looked...) })
}
