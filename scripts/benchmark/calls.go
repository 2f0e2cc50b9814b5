package main

import (
	"context"
	"fmt"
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
	routes   []func(*rig, context.Context) (*client, error) // mcpguard's is last
	sizes    []size
	against  string // names the baseline
	baseline func(medians []float64) float64
}

var stdioFront = front{
	routes: []func(*rig, context.Context) (*client, error){(*rig).direct, (*rig).relayed, (*rig).guarded},
	sizes: []size{
		{name: "100B", bytes: 100, calls: 200, bar: 2},
		{name: "16KB", bytes: 16 << 10, calls: 100, bar: 3},
		{name: "1MB", bytes: 1 << 20, calls: 10, bar: 4},
	},
	against:  "the relays",
	baseline: func(medians []float64) float64 { return medians[1] },
}

var httpFront = front{
	routes: []func(*rig, context.Context) (*client, error){
		(*rig).supergateway, (*rig).mcpProxy, (*rig).relayedHTTP, (*rig).guardedHTTP,
	},
	sizes: []size{
		{name: "100B", bytes: 100, calls: 200, bar: 1.0 / 3},
		{name: "1MB", bytes: 1 << 20, calls: 5, bar: 1.0 / 3},
	},
	against:  "the faster proxy",
	baseline: func(medians []float64) float64 { return min(medians[0], medians[1]) },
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
		rounds, f.against)}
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
		t.rows = append(t.rows, row{s.name, medians, medians[len(routes)-1] / f.baseline(medians), s.bar})
		calls += rounds * s.calls
	}
	if err := r.checkAudited(ctx, calls); err != nil {
		return nil, err
	}
	return t, nil
}

// measure returns each route's median round trip. The routes take turns, and take turns at
// going first, so that whatever else the machine is doing falls on all alike.
func measure(routes []*client, s size) ([]float64, error) {
	want := textResult(sampleText(s.bytes))
	samples := make([][]float64, len(routes))
	for round := range rounds + 1 {
		for turn := range routes {
			i := (round + turn) % len(routes)
			for range s.calls {
				took, err := routes[i].timeCall(s.name, want)
				if err != nil {
					return nil, err
				}
				if round > 0 { // the first warms up
					samples[i] = append(samples[i], took.Seconds()*1e6)
				}
			}
		}
	}
	var medians []float64
	for _, each := range samples {
		medians = append(medians, median(each))
	}
	return medians, nil
}
