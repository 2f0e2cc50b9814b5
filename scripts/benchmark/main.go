// Command benchmark times a tool call through one of mcpguard's fronts, and by the routes that it is held to.
// scripts/bench builds and runs it. It starts itself again to be the server and the relays.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"time"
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
	baseline func(medians []time.Duration) time.Duration
}

var stdioFront = front{
	routes: []func(*rig, context.Context) (*client, error){(*rig).direct, (*rig).relayed, (*rig).guarded},
	sizes: []size{
		{name: "100B", bytes: 100, calls: 200, bar: 2},
		{name: "16KB", bytes: 16 << 10, calls: 100, bar: 3},
		{name: "1MB", bytes: 1 << 20, calls: 10, bar: 4},
	},
	against:  "the relays",
	baseline: func(medians []time.Duration) time.Duration { return medians[1] },
}

var httpFront = front{
	routes: []func(*rig, context.Context) (*client, error){(*rig).supergateway, (*rig).mcpProxy, (*rig).guardedHTTP},
	sizes: []size{
		{name: "100B", bytes: 100, calls: 200, bar: 1.0 / 3},
		{name: "1MB", bytes: 1 << 20, calls: 5, bar: 1.0 / 3},
	},
	against:  "the faster proxy",
	baseline: func(medians []time.Duration) time.Duration { return min(medians[0], medians[1]) },
}

const (
	rounds    = 30
	timeLimit = 3 * time.Minute
)

func main() {
	mcpguard := flag.String("mcpguard", "mcpguard", "the `binary` to time")
	flag.Parse()
	var err error
	switch role := flag.Arg(0); role {
	case "stdio":
		err = benchmark(*mcpguard, stdioFront)
	case "http":
		err = benchmark(*mcpguard, httpFront)
	case "server":
		err = serve()
	case "near-relay":
		err = nearRelay(flag.Arg(1))
	case "far-relay":
		err = farRelay(flag.Arg(1))
	default:
		err = fmt.Errorf("unexpected argument %q; say stdio or http", role)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func benchmark(mcpguard string, f front) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("not done after %s", timeLimit))
	defer cancel()

	r, err := newRig(mcpguard)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, context.Cause(ctx), r.close()) }()

	var routes []*client
	for _, open := range f.routes {
		c, err := open(r, ctx)
		if err != nil {
			return err
		}
		routes = append(routes, c)
	}
	var rows []row
	calls := 0
	for _, s := range f.sizes {
		medians, err := measure(routes, s)
		if err != nil {
			return err
		}
		rows = append(rows, row{size: s, medians: medians})
		calls += rounds * s.calls
	}
	if err := r.checkAudited(ctx, calls); err != nil {
		return err
	}
	return report(f, routes, rows)
}

// measure returns each route's median round trip. The routes take turns, and take turns at
// going first, so that whatever else the machine is doing falls on all alike.
func measure(routes []*client, s size) ([]time.Duration, error) {
	want := textResult(sampleText(s.bytes))
	samples := make([][]time.Duration, len(routes))
	for round := range rounds + 1 {
		for turn := range routes {
			i := (round + turn) % len(routes)
			for range s.calls {
				took, err := routes[i].timeCall(s.name, want)
				if err != nil {
					return nil, err
				}
				if round > 0 { // the first warms up
					samples[i] = append(samples[i], took)
				}
			}
		}
	}
	medians := make([]time.Duration, len(routes))
	for i, each := range samples {
		slices.Sort(each)
		medians[i] = each[len(each)/2]
	}
	return medians, nil
}
