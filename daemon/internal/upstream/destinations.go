package upstream

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/egress"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// reporter logs each destination of one process once. Refusals have a limit of their own, so that
// a flood of them cannot hide where the server did get to.
func (l *Launcher) reporter(server *config.Server, origin *control.Origin) func(egress.Decision) {
	var mu sync.Mutex
	seen := map[bool]map[string]bool{true: {}, false: {}}
	return func(d egress.Decision) {
		if host, _, _ := strings.Cut(d.Address, ":"); !d.Allowed && !known.Chatter(server, host) {
			l.blocked.add(refused{Decision: d, under: server})
		}
		mu.Lock()
		defer mu.Unlock()
		logged := seen[d.Allowed]
		if logged[d.Address] || len(logged) > limits.LoggedDestinations {
			return
		}
		logged[d.Address] = true
		record := audit.Record{
			Session: origin.Session, Agent: origin.Agent, Server: server.Name, Event: "egress_allowed",
			Detail: cmp.Or(d.Address, "?"),
		}
		if !d.Allowed {
			record.Event = "egress_refused"
		}
		if d.Entry != "" {
			record.Detail += fmt.Sprintf(" (needs %s)", d.Entry)
		}
		if d.Reason != "" {
			record.Detail += ": " + d.Reason
		}
		if len(logged) > limits.LoggedDestinations {
			record.Event, record.Detail = "egress_flood", fmt.Sprintf("over %d destinations; no more %s is logged "+
				"for this process", limits.LoggedDestinations, record.Event)
		}
		record.Detail = l.Secrets.Text(record.Detail)
		if err := l.Record(record); err != nil {
			delete(logged, d.Address) // the next attempt may find the log in order
			l.Log.Warn("cannot record a destination", "server", server.Name, "error", err)
		}
	}
}

// blocked is the latest refusals of each server, oldest first.
type blocked struct {
	mu       sync.Mutex
	byServer map[string][]refused
}

type refused struct {
	egress.Decision        // for a file, its Address is the path
	access          string // "read" or "write", for a file
	caution         string
	under           *config.Server
	count           int
	last            time.Time
}

func (b *blocked) add(next refused) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byServer == nil {
		b.byServer = map[string][]refused{}
	}
	list := b.byServer[next.under.Name]
	next.count, next.last = 1, time.Now()
	if at := slices.IndexFunc(list, func(r refused) bool { return r.Address == next.Address }); at >= 0 {
		next.count += list[at].count
		list = slices.Delete(list, at, at+1)
	} else if len(list) == limits.BlockedDestinations {
		list = slices.Delete(list, 0, 1)
	}
	b.byServer[next.under.Name] = append(list, next)
}

// since is the server's latest refusal, if there was one after that time.
func (b *blocked) since(server string, began time.Time) (refused, bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range slices.Backward(b.byServer[server]) {
		if r.access == "" && !r.last.Before(began) {
			return r, true
		}
	}
	return refused{}, false
}

// stands reports whether the server, as it is now defined, would be refused again.
func (r refused) stands(now *config.Server) bool {
	if now == nil || now.Sandbox == nil || r.access == "" && now.Sandbox.Fenced() && len(now.Sandbox.AllHosts()) == 0 {
		return false
	}
	entry, err := hosts.Parse(r.Entry)
	if err != nil { // no host would help, and any other edit may have
		then := r.under.Launch
		then.PassEnv = now.PassEnv // to which the editor's entry has added
		return now.Equal(then)
	}
	to, _ := hosts.ParseTarget(r.Address)
	to.Host = entry.Host
	_, notAddress := netip.ParseAddr(to.Host) // no wildcard opens a private one
	return !slices.ContainsFunc(now.Sandbox.AllHosts(), func(text string) bool {
		pattern, _ := hosts.Parse(text) // the config has been checked
		return pattern.Match(to) && (!pattern.Wildcard || notAddress != nil)
	})
}

// Blocked lists the hosts and files that sandboxes have refused, and that the config does not yet allow.
func (l *Launcher) Blocked() (all []control.Destination) {
	l.blocked.mu.Lock()
	none := len(l.blocked.byServer) == 0
	l.blocked.mu.Unlock()
	if none {
		return nil
	}
	cfg, err := config.Load(l.Home.Config())
	l.blocked.mu.Lock()
	defer l.blocked.mu.Unlock()
	for name, list := range l.blocked.byServer {
		if err == nil {
			list = slices.DeleteFunc(list, func(r refused) bool { return !r.stands(cfg.Servers[name]) })
			l.blocked.byServer[name] = list
		}
		for _, r := range list {
			if err == nil {
				r.under = cfg.Servers[name]
			}
			all = append(all, l.describe(r))
		}
	}
	slices.SortFunc(all, func(a, b control.Destination) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Path, b.Path))
	})
	return all
}

func (l *Launcher) describe(r refused) control.Destination {
	d := control.Destination{
		Server: r.under.Name, Host: l.Secrets.Text(r.Address), Reason: l.Secrets.Text(r.Reason), Count: r.count,
		Last: r.last, Caution: r.caution,
	}
	plain := d.Host == r.Address // what holds a secret is not for a command line
	if r.access != "" {
		d.Host, d.Path = "", d.Host
	}
	switch {
	case plain && r.access != "":
		d.Fix = fmt.Sprintf("mcpguard allow %s --%s %s", d.Server, r.access, textutil.ShellWord(d.Path))
	case plain && r.Entry != "":
		d.Allow = l.Secrets.Text(hostsLine(append(slices.Clone(r.under.Sandbox.Hosts), r.Entry)))
		d.Fix = fmt.Sprintf("mcpguard allow %s --host %s", d.Server, textutil.ShellWord(r.Entry))
	}
	return d
}

func hostsLine(patterns []string) string {
	for i, pattern := range patterns {
		patterns[i] = strconv.Quote(pattern)
	}
	return "hosts = [" + strings.Join(patterns, ", ") + "]"
}
