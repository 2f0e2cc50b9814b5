package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A size is one kind of result, and the bar for it.
type size struct {
	name  string // also the tool that returns it
	bytes int
	calls int     // in each round
	bar   float64 // the most that mcpguard's median may be, as a multiple of the baseline
}

// A front is one comparison.
type front struct {
	routes []func(*rig, context.Context) (*client, error) // mcpguard's is last
	base   int                                            // the route that it is held against
	sizes  []size
}

var stdioFront = front{
	routes: []func(*rig, context.Context) (*client, error){
		(*rig).direct, (*rig).piped, (*rig).relayed, (*rig).hardened,
	},
	base: 1,
	sizes: []size{
		{name: "100B", bytes: 100, calls: 200, bar: 2},
		{name: "16KB", bytes: 16 << 10, calls: 100, bar: 2.5},
		{name: "1MB", bytes: 1 << 20, calls: 10, bar: 2.5},
	},
}

var httpFront = front{
	routes: []func(*rig, context.Context) (*client, error){
		(*rig).supergateway, (*rig).mcpProxy, (*rig).relayedHTTP, (*rig).guardedHTTP,
	},
	base:  2,
	sizes: []size{{name: "100B", bytes: 100, calls: 200, bar: 1.6}, {name: "1MB", bytes: 1 << 20, calls: 5}},
}

const rounds = 30

// compare times a tool call by each of the routes.
func (f front) compare(ctx context.Context, r *rig) (*table, error) {
	var routes []*client
	for _, open := range f.routes {
		c, err := open(r, ctx)
		if err != nil {
			return nil, err
		}
		routes = append(routes, c)
	}
	t := &table{about: fmt.Sprintf("Median round trip in µs, over %d interleaved rounds. The ratio is mcpguard to %s.",
		rounds, routes[f.base].route)}
	t.columns = []string{"result"}
	for _, c := range routes {
		t.columns = append(t.columns, c.route)
	}
	calls := 0
	for _, s := range f.sizes {
		medians, err := measure(routes, s)
		if err != nil {
			return nil, err
		}
		t.addRounds(s.name, s.bar, f.base, medians...)
		calls += rounds * s.calls
	}
	if err := r.checkAudited(ctx, calls); err != nil {
		return nil, err
	}
	return t, nil
}

// measure returns each route's median round trip in each round. The routes take turns, and take turns at
// going first, so that whatever else the machine is doing falls on all alike.
func measure(routes []*client, s size) ([][]float64, error) {
	medians := make([][]float64, len(routes))
	for round := range rounds + 1 {
		for turn := range routes {
			i := (round + turn) % len(routes)
			samples, err := routes[i].sample(s)
			if err != nil {
				return nil, err
			}
			if round > 0 { // the first warms up
				medians[i] = append(medians[i], median(samples))
			}
		}
	}
	return medians, nil
}

// sample returns the round trips of one round, in µs.
func (c *client) sample(s size) (samples []float64, err error) {
	want := textResult(sampleText(s.bytes))
	for range s.calls {
		took, err := c.timeCall(s.name, want)
		if err != nil {
			return nil, err
		}
		samples = append(samples, took.Seconds()*1e6)
	}
	return samples, nil
}

// tail measures what one session's large results cost the small calls of another.
func tail(ctx context.Context, r *rig) (*table, error) {
	const rounds, largeCalls = 7, 10
	quick, err := r.hardened(ctx)
	if err != nil {
		return nil, err
	}
	heavy, err := r.connect("mcpguard", r.command(ctx, r.mcpguard, "connect", "bench"))
	if err != nil {
		return nil, err
	}
	small, large := stdioFront.sizes[0], textResult(sampleText(16<<20))
	var alone, beside []float64
	for range rounds {
		moved := make(chan error, 1)
		go func() {
			var err error
			for i := 0; i < largeCalls && err == nil; i++ {
				_, err = heavy.timeCall("16MB", large)
			}
			moved <- err
		}()
		var samples []float64
		for small.calls = 10; len(moved) == 0; {
			some, err := quick.sample(small)
			if err != nil {
				return nil, err
			}
			samples = append(samples, some...)
		}
		small.calls = 2000
		quiet, err := quick.sample(small)
		if err = errors.Join(err, <-moved); err != nil {
			return nil, err
		}
		alone, beside = append(alone, quantile(quiet, 0.99)), append(beside, quantile(samples, 0.99))
	}
	t := &table{
		about:   fmt.Sprintf("The 99th percentile of a small call in µs, the median of %d rounds.", rounds),
		columns: []string{"another session", "is idle", "is busy"},
	}
	t.addRounds("with results of 16 MB", 5, 0, alone, beside)
	return t, nil
}

// layers holds a daemon with a user's, a project's and an administrator's policy against one with the first alone.
// Both have the same rules.
func layers(ctx context.Context, r *rig) (t *table, err error) {
	other, err := newRig(r.mcpguard)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, other.close()) }()
	rule := func(table, path string) string {
		return fmt.Sprintf("[[%s.rules]]\ntool = '*'\narg = 'path'\nnever = [%q]\n", table, path)
	}
	r.keys = rule("servers.bench", "user") + rule("servers.bench", "project") + rule("servers.bench", "admin")
	other.keys = rule("servers.bench", "user")
	etc := filepath.Join(other.home, "etc", "mcpguard")
	governed := other.command(ctx, "unshare", "--mount", "sh", "-c",
		`mount --bind "$HOME/etc" /etc && exec "$0" daemon start`, r.mcpguard)
	if err := errors.Join(r.configure(ctx), other.configure(ctx), os.MkdirAll(etc, 0o700),
		os.WriteFile(filepath.Join(etc, "policy.toml"), []byte(rule("defaults", "admin")), 0o600),
		os.WriteFile(filepath.Join(other.project(), ".mcpguard.toml"), []byte(rule("defaults", "project")), 0o600),
		governed.Run()); err != nil {
		return nil, err
	}
	var routes []*client
	for _, each := range []*rig{r, other} {
		c, err := each.connect("mcpguard", each.command(ctx, r.mcpguard, "connect", "bench"))
		if err != nil {
			return nil, err
		}
		for _, path := range []string{"user", "project", "admin"} {
			answer, _, err := c.request("tools/call", fmt.Sprintf(`{"name":"100B","arguments":{"path":%q}}`, path))
			if !bytes.Contains(answer, []byte(`"reason":"rule"`)) {
				return nil, errors.Join(err, fmt.Errorf("the %s rule does not hold: %s", path, answer))
			}
		}
		routes = append(routes, c)
	}
	medians, err := measure(routes, stdioFront.sizes[0])
	if err != nil {
		return nil, err
	}
	t = &table{about: "Median round trip in µs.", columns: []string{"three rules", "in one layer", "in three"}}
	t.addRounds("100B", 1.05, 0, medians...)
	return t, nil
}
