// Package report gathers and shows the state of a home, with or without its daemon: status, tools and rules test.
package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/hook"
	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/setup"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// Status is `status --json`. Its fields are a promise.
type Status struct {
	Needs    []Need                `json:"needs"`
	Home     string                `json:"home"`
	Daemon   Daemon                `json:"daemon"`
	HTTP     control.HTTP          `json:"http"`
	Keystore Keystore              `json:"keystore"`
	Servers  []Server              `json:"servers"`
	Agents   []Agent               `json:"agents"`
	Sessions []control.Session     `json:"sessions"`
	Access   []control.Decision    `json:"access"`
	Revoked  ledger.Revoked        `json:"revoked"`
	Waiting  []control.Ticket      `json:"waiting"`
	Grants   []control.Grant       `json:"grants"`
	Flows    []Flow                `json:"flows"`
	Tasks    []Task                `json:"tasks"`
	Blocked  []control.Destination `json:"blocked"`
	Loosened []ledger.Act          `json:"loosened"` // in the last day
	Hooks    []hook.Site           `json:"hooks"`    // of each editor that is installed
	Projects []Project             `json:"projects"`
	Traces   string                `json:"traces,omitempty"` // the collector's origin
	Activity Activity              `json:"activity"`

	// Unreadable is set if the config or some state could not be read.
	Unreadable bool `json:"-"`

	// Doubts says why the rest may not be what the user takes it for: a bad config, or a daemon that is silent.
	Doubts []string `json:"-"`
	// Builtin is the name of the agents' own tools.
	Builtin string `json:"-"`

	bare   []string // the servers that harden has not been run on
	config *config.Config
}

// Need is something that waits for the user.
type Need struct {
	Server string `json:"server,omitempty"`
	Text   string `json:"text"`
	Fix    string `json:"fix,omitempty"` // a command, where the text does not name the fix itself

	Stops   bool `json:"-"` // it keeps the server from working
	Foreign bool `json:"-"` // the text may have the server's own words in it
	Project bool `json:"-"` // a project's file waits for approval
}

// Daemon is the background process. With none running, its pid is 0.
type Daemon struct {
	Running bool      `json:"running"`
	PID     int       `json:"pid"`
	URL     string    `json:"url"`
	Version string    `json:"version,omitempty"`
	Started time.Time `json:"started,omitzero"`
}

// Keystore is where the secrets are. Its kind is empty until the first is set.
type Keystore struct {
	Kind    string          `json:"kind"`
	Secrets []secrets.Entry `json:"secrets"`
}

// Server is a server of the config in force.
type Server struct {
	Name       string               `json:"name"`
	State      string               `json:"state"`      // idle, starting, running, pending (a restart), failing or revoked
	Protection string               `json:"protection"` // none, fenced, confined or remote
	Raise      *Step                `json:"raise,omitempty"`
	Package    *packages.Info       `json:"package,omitempty"`
	Secrets    []string             `json:"secrets"`
	Brokered   []string             `json:"brokered"` // of those
	Sessions   int                  `json:"sessions"`
	Tools      int                  `json:"tools"`    // on offer
	Changed    int                  `json:"changed"`  // definitions that differ from their pins
	Withheld   int                  `json:"withheld"` // of those
	Problem    string               `json:"problem,omitempty"`
	Origin     string               `json:"origin,omitempty"` // of a remote server
	Login      *logins.Info         `json:"login,omitempty"`
	Sandbox    *control.Confinement `json:"sandbox,omitempty"`
}

// Activity sums up the newest records of the last day.
type Activity struct {
	Calls       int            `json:"calls"`
	Refused     int            `json:"refused"`
	Partial     bool           `json:"partial"`      // the day has more records than were read
	Refusals    []audit.Record `json:"refusals"`     // the last few
	AfterCancel []audit.Record `json:"after_cancel"` // likewise, of the calls that finished though they were cancelled
}

const (
	recordsRead   = 5000
	refusalsShown = 3
	crashShown    = 10 * time.Minute
)

// GatherStatus reads what there is. It starts nothing, writes nothing and opens no keychain.
func GatherStatus(ctx context.Context, h home.Dir) *Status {
	r := GatherHome(ctx, h)
	r.addExposures(h)
	r.levelAgents()
	return r
}

// GatherHome is GatherStatus without a look at the editors' files.
func GatherHome(ctx context.Context, h home.Dir) *Status {
	r := &Status{Home: string(h), Needs: []Need{}, Servers: []Server{}, Sessions: []control.Session{},
		Waiting: []control.Ticket{}, Grants: []control.Grant{}, Flows: []Flow{}, Tasks: []Task{},
		Blocked: []control.Destination{}, Hooks: []hook.Site{}, Agents: []Agent{}}
	cfg, err := configInForce(h)
	r.doubt(err)
	r.config, r.Builtin, r.Unreadable = cfg, cfg.Builtin.Name, err != nil
	entries, err := secrets.List(h, cfg)
	r.unreadable(err)
	r.Keystore = Keystore{string(secrets.Kind(h, cfg)), append([]secrets.Entry{}, entries...)}
	live, err := control.LoadTokens(h)
	r.unreadable(err)
	r.HTTP.Tokens = len(live)
	daemon := r.askDaemon(ctx, h)
	r.HTTP.Refused = append([]control.Refused{}, r.HTTP.Refused...)
	r.Access = decided(h, cfg, daemon)
	r.addAgents(daemon)
	r.addDecisions(h, daemon)
	r.addFlows(h, daemon)
	r.addTasks(h)
	r.addLoosened(h)
	r.addProjects(h, cfg)
	outcomes := setup.Outcomes(h)
	held, err := logins.Status(h, cfg)
	r.unreadable(err)
	for _, name := range slices.Sorted(maps.Keys(cfg.Servers)) {
		_, unusable := secrets.Check(h, cfg, cfg.Servers[name])
		var login *logins.Info
		if at := slices.IndexFunc(held, func(info logins.Info) bool { return info.Server == name }); at >= 0 {
			login = &held[at]
		}
		installed := packages.Of(h, cfg.Servers[name])
		if unusable == nil && installed != nil && installed.Problem != "" {
			unusable = errors.New(installed.Problem)
		}
		r.addServer(cfg.Servers[name], daemon.Problems[name], login, unusable)
		s := &r.Servers[len(r.Servers)-1]
		s.Package = installed
		r.addPins(h, cfg, s)
		r.addTools(s, outcomes[name])
		if running, outdated := daemon.Outdated[name]; outdated {
			s.Sandbox = running
			r.Needs = append(r.Needs,
				Need{Server: name, Text: "still runs as it was defined before, and gets no new call, " +
					"until those in flight have ended; to end them now, revoke and restore it"})
		}
		r.addProtection(s, cfg.Servers[name], outcomes[name])
	}
	for _, session := range r.Sessions {
		need := Need{
			Server: session.Server, Text: "an editor asks for this server, which is not in the config",
			Fix: "mcpguard add " + session.Server + " -- COMMAND",
		}
		declared := slices.ContainsFunc(r.Projects, func(p Project) bool { return slices.Contains(p.Waiting, session.Server) })
		if cfg.Servers[session.Server] == nil && !declared && !r.Unreadable && !slices.Contains(r.Needs, need) {
			r.Needs = append(r.Needs, need)
		}
	}
	if !r.Daemon.Running && len(live) > 0 {
		r.Needs = append(r.Needs, Need{
			Text: "HTTP tokens are live, and their clients cannot start the daemon", Fix: "mcpguard daemon start",
		})
	}
	if collector, err := url.Parse(cfg.OTel.Endpoint); err == nil && collector.Host != "" {
		r.Traces = collector.Scheme + "://" + collector.Host
	}
	r.addSandboxNeeds(cfg)
	r.addBareNeed()
	r.readActivity(h)
	return r
}

func configInForce(h home.Dir) (*config.Config, error) {
	cfg, err := config.InForce(h)
	if err != nil && len(cfg.Servers) > 0 {
		err = fmt.Errorf("%w. Until it is fixed, the last good config stays in force", err)
	}
	return cfg, err
}

func (r *Status) doubt(err error) {
	if err != nil {
		r.Needs, r.Doubts = append(r.Needs, Need{Text: err.Error()}), append(r.Doubts, err.Error())
	}
}

// unreadable notes why a part could not be read, if it could not.
func (r *Status) unreadable(err error) {
	if err != nil {
		r.Needs, r.Unreadable = append(r.Needs, Need{Text: err.Error()}), true
	}
}

// askDaemon returns what it knows, which is empty if it cannot be asked.
func (r *Status) askDaemon(ctx context.Context, h home.Dir) *control.Live {
	greeting, reply, err := control.Ask(ctx, h, control.Request{Op: control.OpStatus, Decide: true})
	live := reply.Live
	if err != nil || live == nil {
		if silent, is := errors.AsType[control.Silent](err); is {
			r.Daemon = Daemon{Running: true, PID: silent.PID}
		}
		if !errors.Is(err, control.ErrNotRunning) {
			r.doubt(err)
		}
		return new(control.Live)
	}
	for _, problem := range live.Unsaved {
		r.Needs = append(r.Needs, Need{Text: problem + ". It is in force, and is saved as soon as there is room"})
	}
	r.Daemon = Daemon{
		Running: true, PID: greeting.PID, Version: greeting.Version, Started: live.Started, URL: live.HTTP.URL,
	}
	r.Sessions, r.HTTP, r.Blocked = live.Sessions, live.HTTP, append(r.Blocked, live.Blocked...)
	r.Waiting, r.Grants = append(r.Waiting, live.Waiting...), append(r.Grants, live.Grants...)
	if live.HTTP.Problem != "" {
		r.Needs = append(r.Needs, Need{Text: "HTTP is off, while stdio works: " + live.HTTP.Problem})
	}
	if live.Audit != "" {
		r.Needs = append(r.Needs, Need{Text: "calls are refused, because they cannot be recorded: " + live.Audit})
	}
	if live.Unmasked {
		r.Needs = append(r.Needs,
			Need{Text: "stored secrets cannot be masked until the keystore can be read; unlock it"})
	}
	if live.Traces != "" {
		r.Needs = append(r.Needs, Need{Text: "traces: " + live.Traces})
	}
	if live.Successor != "" {
		r.Needs = append(r.Needs,
			Need{Text: "version " + live.Successor + " takes over as soon as no call is in flight"})
	} else if proc.NewerVersion(proc.Version(), greeting.Version) {
		r.Needs = append(r.Needs, Need{Text: "the daemon is older than this mcpguard", Fix: "mcpguard daemon start"})
	}
	return live
}

func (r *Status) addServer(server *config.Server, problem control.Problem, login *logins.Info, unusable error) {
	s := Server{
		Name: server.Name, State: "idle", Secrets: append([]string{}, server.SecretNames()...), Problem: problem.Text,
	}
	s.Origin, s.Login, s.Sandbox = server.Origin(), login, sandbox.Describe(server)
	for _, session := range r.Sessions {
		if session.Server != s.Name {
			continue
		}
		s.Sessions++
		switch {
		case session.PendingRestart:
			s.State = "pending"
		case s.State == "idle" && session.State != "stopped", s.State == "starting" && session.State == "running":
			s.State = session.State
		}
	}
	if problem.Crash && (s.Sessions == 0 || time.Since(problem.Time) > crashShown) {
		problem.Text, s.Problem = "", ""
	}
	before := len(r.Needs)
	for _, secret := range r.Keystore.Secrets {
		if secret.Source == secrets.SourceMissing && slices.Contains(s.Secrets, secret.Name) {
			s.Problem = "its secret " + secret.Name + " is not set"
			r.Needs = append(r.Needs, Need{Server: s.Name, Text: s.Problem, Fix: "mcpguard secret set " + secret.Name})
		}
	}
	if len(r.Needs) == before && unusable != nil {
		s.Problem = unusable.Error()
		r.Needs = append(r.Needs, Need{Server: s.Name, Text: s.Problem})
	}
	if login != nil && login.Need != "" {
		s.Problem = login.Need
		r.Needs = append(r.Needs, Need{Server: s.Name, Text: login.Need, Fix: login.Fix})
	}
	if len(r.Needs) == before && problem.Text != "" {
		text := problem.Text
		if problem.Crash && server.Remote() {
			text += fmt.Sprintf(" (%s ago)", age(problem.Time))
		} else if problem.Crash {
			text += fmt.Sprintf(" %s ago. The next request starts it again; its stderr is in the editor's log",
				age(problem.Time))
		}
		r.Needs = append(r.Needs, Need{Server: s.Name, Text: text, Foreign: true})
	}
	for i := before; i < len(r.Needs); i++ {
		r.Needs[i].Stops = true
	}
	if s.Problem != "" && (s.State == "idle" || s.State == "starting") {
		s.State = "failing"
	}
	if r.Revoked.Server(s.Name) {
		s.State = "revoked"
	}
	r.Servers = append(r.Servers, s)
}

func (r *Status) readActivity(h home.Dir) {
	records, err := audit.Recent(h.Audit(), time.Now().Add(-24*time.Hour), recordsRead)
	r.unreadable(err)
	a := Activity{Partial: len(records) == recordsRead, Refusals: []audit.Record{}, AfterCancel: []audit.Record{}}
	for _, record := range records {
		switch record.Outcome {
		case audit.Sent:
			a.Calls++
		case audit.AfterCancel:
			if record.Reason == "" {
				a.AfterCancel = append(a.AfterCancel[max(len(a.AfterCancel)+1-refusalsShown, 0):], record)
			}
		case audit.Refused:
			a.Refused++
			a.Refusals = append(a.Refusals[max(len(a.Refusals)+1-refusalsShown, 0):], record)
		}
	}
	r.Activity = a
}
