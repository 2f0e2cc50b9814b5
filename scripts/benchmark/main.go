// Command benchmark measures mcpguard, and what it is held to, in one run.
// scripts/bench builds and runs it. It starts itself again to be the server and the relays.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"time"
)

type part func(context.Context, *rig) (*table, error)

var parts = map[string]part{
	"stdio": stdioFront.compare, "http": httpFront.compare, "launch": launch, "memory": memory, "growth": growth,
	"log": longLog, "locked": locked, "agent": agent, "tail": tail, "layers": layers, "start": start,
	"editor": editor, "idle": idle,
}

const timeLimit = 10 * time.Minute // of one part

func main() {
	mcpguard := flag.String("mcpguard", "mcpguard", "the `binary` to measure")
	flag.Parse()
	var err error
	switch role := flag.Arg(0); {
	case parts[role] != nil:
		err = benchmark(*mcpguard, parts[role])
	case role == "machine":
		fmt.Println(machine())
	case role == "server":
		err = serve(flag.Arg(1))
	case role == "near-relay":
		err = nearRelay(flag.Arg(1))
	case role == "far-relay":
		err = farRelay(flag.Arg(1))
	case role == "pipe-relay":
		err = pipeRelay(flag.Args()[1:])
	case role == "http-relay":
		err = httpRelay(flag.Arg(1))
	default:
		err = fmt.Errorf("unexpected argument %q; say one of %s", role, slices.Sorted(maps.Keys(parts)))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func benchmark(mcpguard string, measure part) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	ctx, cancel := context.WithTimeoutCause(ctx, timeLimit, fmt.Errorf("not done after %s", timeLimit))
	defer cancel()

	r, err := newRig(mcpguard)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, context.Cause(ctx), r.close()) }()
	t, err := measure(ctx, r)
	if err != nil {
		return err
	}
	return t.print()
}
