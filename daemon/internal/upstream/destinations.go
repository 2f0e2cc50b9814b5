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
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// reporter logs each destination of one process once. Refusals have a limit of their own, so that
// a flood of them cannot hide where the server did get to.
func (l *Launcher) reporter(server *config.Server, origin *control.Origin) func(egress.Decision) {
	var mu sync.Mutex
	seen := map[bool]map[string]bool{true: {}, false: {}}
	return func(d egress.Decision) {
		if !d.Allowed {
			l.blocked.add(server, d)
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
	egress.Decision
	under *config.Server
	count int
	last  time.Time
}

func (b *blocked) add(server *config.Server, d egress.Decision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byServer == nil {
		b.byServer = map[string][]refused{}
	}
	list, next := b.byServer[server.Name], refused{d, server, 1, time.Now()}
	if at := slices.IndexFunc(list, func(r refused) bool { return r.Address == d.Address }); at >= 0 {
		next.count += list[at].count
		list = slices.Delete(list, at, at+1)
	} else if len(list) == limits.BlockedDestinations {
		list = slices.Delete(list, 0, 1)
	}
	b.byServer[server.Name] = append(list, next)
}

// stands reports whether the server, as it is now defined, would be refused again.
func (r refused) stands(now *config.Server) bool {
	if now == nil || now.Sandbox == nil {
		return false
	}
	entry, err := hosts.Parse(r.Entry)
	if err != nil { // no host would help, and any other edit may have
		return now.Equal(r.under.Launch)
	}
	to, _ := hosts.ParseTarget(r.Address)
	to.Host = entry.Host
	_, notAddress := netip.ParseAddr(to.Host) // no wildcard opens a private one
	return !slices.ContainsFunc(now.Sandbox.AllHosts(), func(text string) bool {
		pattern, _ := hosts.Parse(text) // the config has been checked
		return pattern.Match(to) && (!pattern.Wildcard || notAddress != nil)
	})
}

// Blocked lists the destinations that sandboxes have refused, and that the config does not yet allow.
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
			d := control.Destination{
				Server: name, Host: l.Secrets.Text(r.Address), Reason: l.Secrets.Text(r.Reason), Count: r.count,
				Last: r.last,
			}
			if err == nil {
				r.under = cfg.Servers[name]
			}
			if r.Entry != "" && d.Host == r.Address { // a host that holds a secret is not one to allow
				d.Allow = l.Secrets.Text(hostsLine(append(slices.Clone(r.under.Sandbox.Hosts), r.Entry)))
			}
			all = append(all, d)
		}
	}
	slices.SortFunc(all, func(a, b control.Destination) int {
		return cmp.Or(cmp.Compare(a.Server, b.Server), cmp.Compare(a.Host, b.Host))
	})
	return all
}

func hostsLine(patterns []string) string {
	for i, pattern := range patterns {
		patterns[i] = strconv.Quote(pattern)
	}
	return "hosts = [" + strings.Join(patterns, ", ") + "]"
}
