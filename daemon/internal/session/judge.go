package session

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// judge asks the guards, with the config, the pins and the list as they are at this moment.
func (s *Session) judge(r *request) guard.Verdict {
	server, err := s.server(s.host.Config())
	if err != nil {
		return guard.Verdict{Refusal: refusal.NotSent(err)}
	}
	facts := s.facts(server)
	if r.source != "" {
		r.labels = s.labels(server, r.source)
	}
	if r.line != nil {
		if err := s.inspect(r, server); err != nil {
			return guard.Verdict{Refusal: refusal.Unreadable(err)}
		}
		facts.Headers, facts.Sent, facts.Cargo, facts.Outbound = r.line.Headers, r.sent, r.cargo, r.labels.Outbound
	}
	switch {
	case r.isCall():
		s.addToolFacts(&facts, server, r.tool)
		if server.Loop > 0 {
			facts.Stuck = s.loops.Check(r.key)
		}
		if !r.paid && !r.committed {
			facts.Guards.Rate, facts.RateWait = s.overRate(server, s.host.Rates.Wait)
		}
	case r.message.Method == mcp.MethodGetPrompt:
		name, _ := r.message.Params.Get("name").Text()
		facts.Withheld = s.visit().Withheld(pins.Prompt, name, policy(server))
	}
	if r.call != 0 {
		facts.Checked = facts.Checked || !r.isCall()
		facts.Ruling, facts.Unruled = s.rule(r, server)
	}
	return guard.Judge(r.message, facts)
}

func (s *Session) facts(server *config.Server) guard.Facts {
	return guard.Facts{
		Guards: server.Guards, Listing: &s.state.Listing, Revoked: s.host.Revoked().Tools(server.Name),
		Inspect: s.origin.Inspect,
	}
}

func (s *Session) addToolFacts(facts *guard.Facts, server *config.Server, tool string) {
	visit, list := s.visit(), facts.Listing
	seen, walked := visit.Saw(pins.Tool, tool), s.realProcess() != nil && s.process.walked
	// While new names may be pinned, the first call ends that, so the whole list is read before it.
	unguarded := server.Pin == "off" && !server.Judges() && len(server.Ask)+len(server.DropFields) == 0 &&
		server.MaxResult == 0
	facts.Checked = walked || seen && !visit.Open(pins.Tool) || unguarded
	facts.Dropped = walked && !seen && !unguarded
	if list.Has(tool) || seen && list.Known() {
		facts.Writes, facts.Final = known.Preset(s.knownAs, &server.Guards, tool, list.Hints(tool))
	}
	// What is pending may come from another version, so it counts only for a call that cannot pass anyway.
	if seen || list.Known() && !list.Has(tool) {
		facts.Withheld = visit.Withheld(pins.Tool, tool, policy(server))
	}
	if facts.Outbound {
		facts.Exposure = s.exposure()
	}
}

// visit is what the present process has listed: nothing, if there is none.
func (s *Session) visit() *pins.Visit {
	if p := s.realProcess(); p != nil {
		return p.visit
	}
	return s.host.Pins.Visit(s.origin.Server)
}

// inspected is what a request was last searched under. While that holds, it is not searched again.
type inspected struct {
	server   *config.Server
	outbound bool
	secrets  bool // the server's own had been read
}

// inspect puts back the values that unmask allows, and finds what the request then carries.
func (s *Session) inspect(r *request, server *config.Server) error {
	now := inspected{server, r.labels.Outbound, s.connected()}
	if r.inspected == now {
		return nil
	}
	redaction := s.redaction(server, r.tool)
	message, err := guard.RealURI(r.sent, redaction)
	if err != nil {
		return err
	}
	if written := guard.Written(message); server.Unmask && r.isCall() && !now.outbound && written.Present() {
		message, err = message.With(written, guard.Unmask(written.Raw, redaction))
		if err != nil {
			return err
		}
	}
	if searched := guard.Searched(message); searched != nil {
		r.cargo = guard.Inspect(searched, redaction)
	}
	r.message, r.inspected = message, now
	return nil
}

// redaction is what is masked for a tool. A server that the config has lost gets the defaults.
func (s *Session) redaction(server *config.Server, tool string) guard.Redaction {
	guards := &s.host.Config().Defaults
	if server != nil {
		guards = &server.Guards
	}
	r := guard.Redaction{
		Secrets: s.host.Secrets, Server: s.origin.Server, Remember: guards.Unmask,
		Formats: slices.Contains(guards.Redact, "secrets"), PII: slices.Contains(guards.Redact, "pii"),
	}
	for _, except := range guards.RedactExcept {
		if format, isFormat := strings.CutPrefix(except, "format:"); isFormat {
			r.Except = append(r.Except, format)
		} else if tool != "" && textutil.Glob(except, tool) {
			r.Formats, r.PII = false, false
		}
	}
	return r
}

// ruling is what the rules made of a call, with its paths followed on the disk.
type ruling struct {
	server     *config.Server
	message    *mcp.Message
	definition string

	result     rules.Result
	done, aged bool // aged: the call has had to wait since, and a link may have been made meanwhile
}

func (g *ruling) is(server *config.Server, message *mcp.Message, definition string) bool {
	return g != nil && g.server == server && g.message == message && g.definition == definition
}

// rule applies the argument rules, or reports that this has to wait for resolve.
func (s *Session) rule(r *request, server *config.Server) (_ rules.Result, waits bool) {
	if !server.Judges() && !server.Builtin {
		return rules.Result{}, false
	}
	_, definition := s.visit().Definition(r.tool)
	if r.textRuling.is(server, r.message, definition) {
		return r.textRuling.result, false
	}
	if !server.Builtin && !slices.ContainsFunc(server.Rules, func(rule settings.Rule) bool {
		return rule.Under != nil && textutil.Glob(rule.Tool, r.tool)
	}) {
		r.textRuling = &ruling{server: server, message: r.message, definition: definition, result: s.judgeRules(r, server)()}
		return r.textRuling.result, false
	}
	if !r.ruling.is(server, r.message, definition) || !r.ruling.done {
		return rules.Result{}, true
	}
	return r.ruling.result, false
}

// judgeRules returns work that needs no lock.
func (s *Session) judgeRules(r *request, server *config.Server) func() rules.Result {
	schema := mcp.Fetches[r.method]
	if live, _ := s.visit().Definition(r.tool); r.isCall() {
		schema = mcp.Value{Raw: live}.Object().Get("inputSchema")
	}
	env := s.origin.Env.Strings()
	world := rules.World{
		Cwd: string(s.origin.Cwd), Home: cmp.Or(proc.Getenv(env, "HOME"), proc.Getenv(env, "USERPROFILE")),
		Own: s.host.Home, Resolve: s.host.Resolve,
	}
	id, tool, arguments := s.knownAs, r.tool, r.message.Arguments()
	return func() rules.Result {
		if server.Builtin {
			if path := rules.Touches(tool, arguments, world); path != "" {
				return rules.Result{Failed: true, Own: true, Text: path}
			}
		}
		return rules.Judge(server.Rules, tool, arguments, schema, world).
			And(known.Implied(id, &server.Guards, tool, arguments, schema))
	}
}

// withFreshPaths holds a verdict back until the call's paths have been followed since it last had to wait.
func (s *Session) withFreshPaths(r *request, verdict guard.Verdict) guard.Verdict {
	switch {
	case r.ruling == nil:
	case verdict.Action == guard.Ask:
		r.ruling.aged = true
	case verdict.Action == guard.Allow && r.ruling.aged:
		r.ruling, verdict.Action = nil, guard.ResolveFirst
	}
	if verdict.Action == guard.ResolveFirst {
		s.resolve(r)
	}
	return verdict
}

// resolve follows a call's paths, unless that is under way. It does so aside: they may be on a mount that hangs,
// and the emergency stop needs the lock.
func (s *Session) resolve(r *request) {
	_, definition := s.visit().Definition(r.tool)
	if r.ruling.is(s.servedBy, r.message, definition) {
		return
	}
	g, judge := &ruling{server: s.servedBy, message: r.message, definition: definition}, s.judgeRules(r, s.servedBy)
	hung := rules.Result{Failed: true, Text: "its paths could not be followed, because the disk did not answer in time"}
	r.ruling, g.result = g, hung
	if s.lookups >= limits.Lookups {
		g.done = true
		go s.Wake()
		return
	}
	s.lookups++
	timer := time.AfterFunc(limits.DiskWait, func() { s.do(func() { g.done = true }) })
	go func() {
		result := judge()
		s.do(func() {
			s.lookups--
			if timer.Stop() {
				g.result, g.done = result, true
			}
		})
	}()
}
