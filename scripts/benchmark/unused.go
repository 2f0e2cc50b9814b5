package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

var realServers = [][]string{
	{"mcp-server-everything"}, {"mcp-server-filesystem", "."}, {"mcp-server-memory"},
	{"mcp-server-sequential-thinking"},
}

// chatty is the pipes of a real server, which sends notifications between its answers.
type chatty pipes

func (c chatty) send(message []byte, answered bool) ([]byte, time.Duration, error) {
	line, _, err := pipes(c).send(message, answered)
	for ; err == nil && answered; line, err = c.out.ReadSlice('\n') {
		var got struct{ Method string }
		if json.Unmarshal(line, &got) != nil || got.Method == "" {
			line, err = inServerOrder(line)
			break
		}
	}
	return line, 0, err
}

// open does what an editor does at its start, with the i-th real server or the shim for it.
func (r *rig) open(ctx context.Context, i int, guarded bool, shimFlags ...string) (*client, error) {
	argv := realServers[i%len(realServers)]
	if guarded {
		argv = append([]string{r.mcpguard, "connect", fmt.Sprint("real", i)}, shimFlags...)
	}
	return r.openCommand(ctx, argv)
}

func (r *rig) openCommand(ctx context.Context, argv []string) (*client, error) {
	cmd := r.command(ctx, argv[0], argv[1:]...)
	cmd.Stderr, cmd.WaitDelay = io.Discard, time.Second
	stdin, stdout, err := r.start(cmd)
	if err != nil {
		return nil, err
	}
	c, err := newClient(argv[0], chatty{stdin, bufio.NewReaderSize(stdout, 1<<20)})
	if err == nil && !strings.Contains(c.list, `"inputSchema"`) {
		err = fmt.Errorf("%s listed no tools: %s", argv, c.list)
	}
	return c, err
}

// meetOnce adds that many real servers, and has each started for the first time and ended.
func (r *rig) meetOnce(ctx context.Context, count int) error {
	err := errors.Join(checkContained(), r.configure(ctx))
	for i := 0; i < count && err == nil; i++ {
		if _, err = r.run(ctx, "", append([]string{"add", fmt.Sprint("real", i), "--"},
			realServers[i%len(realServers)]...)...); err == nil {
			_, err = r.open(ctx, i, true)
		}
	}
	return errors.Join(err, r.endSessions(ctx))
}

func (r *rig) endSessions(ctx context.Context) error {
	for r.hangUp(); ; time.Sleep(100 * time.Millisecond) {
		if status, err := r.status(ctx); err != nil || len(status.Sessions) == 0 {
			return err
		}
	}
}

func launch(ctx context.Context, r *rig) (*table, error) {
	const launches = 15
	const direct, running, stopped = 0, 1, 2
	if err := r.meetOnce(ctx, 1); err != nil {
		return nil, err
	}
	var samples [3][]float64
	var lists [3]string
	for range launches {
		for route := range samples {
			if route == stopped {
				if err := r.stop(); err != nil {
					return nil, err
				}
			}
			start := time.Now()
			c, err := r.open(ctx, 0, route != direct)
			if err != nil {
				return nil, err
			}
			samples[route], lists[route] = append(samples[route], time.Since(start).Seconds()*1e3), c.list
			r.hangUp()
		}
	}
	if lists[running] != lists[direct] || lists[stopped] != lists[direct] {
		return nil, fmt.Errorf("the tool lists differ: %q", lists)
	}
	t := &table{
		about:   fmt.Sprintf("From launch to the tool list of server-everything in ms, the median of %d.", launches),
		columns: []string{"the daemon", "direct", "mcpguard"},
	}
	t.addRounds("is running", 0.1, 0, samples[direct], samples[running])
	t.addRounds("has to start", 0, 0, samples[direct], samples[stopped])
	return t, nil
}

// settle is how long processes are left alone before their memory is read.
const settle = 3 * time.Second

// idle counts the tenths of a second in which any thread of a daemon with an open session ran.
func idle(ctx context.Context, r *rig) (*table, error) {
	const seconds, secondsAWake = 60, 3
	_, openErr := r.hardened(ctx)
	status, err := r.status(ctx)
	if err = errors.Join(openErr, err); err != nil {
		return nil, err
	}
	time.Sleep(5 * settle)
	wakes, last := 0.0, processorTime(status.Daemon.PID)
	for range 10 * seconds {
		time.Sleep(100 * time.Millisecond)
		if now := processorTime(status.Daemon.PID); now != last {
			wakes, last = wakes+1, now
		}
	}
	t := &table{about: "An idle daemon.", columns: []string{"what", "one in three seconds", "mcpguard"}}
	t.add("wakes in a minute", seconds/secondsAWake, wakes, 1)
	return t, nil
}

func memory(ctx context.Context, r *rig) (*table, error) {
	const editors, servers, calls, shimBar, daemonBar = 3, 10, 1000, 5, 25
	openAll := func(guarded bool) (err error) {
		for i := 0; i < editors*servers && err == nil; i++ {
			_, err = r.open(ctx, i%servers, guarded, "--agent", fmt.Sprint("editor", i/servers))
		}
		time.Sleep(settle)
		return err
	}
	largest := func(pids []int) (most float64) {
		for _, pid := range pids {
			most = max(most, private(pid))
		}
		return most
	}
	if err := errors.Join(r.meetOnce(ctx, servers), openAll(false)); err != nil {
		return nil, err
	}
	without := private(r.pids()...)
	r.hangUp()

	if err := openAll(true); err != nil {
		return nil, err
	}
	status, err := r.status(ctx)
	if err != nil ||
		slices.ContainsFunc(status.Sessions, func(s struct{ State string }) bool { return s.State != "stopped" }) {
		return nil, errors.Join(err, fmt.Errorf("a server runs although it is unused: %v", status.Sessions))
	}
	daemon := status.Daemon.PID
	t := &table{about: "Private memory in MB.", columns: []string{"of", "held against", "mcpguard"}}
	t.add("everything, for 3 editors with 10 unused servers each, against the same without mcpguard", without,
		private(append(r.pids(), daemon)...), 0.2)
	t.add("the largest of those 30 shims", shimBar, largest(r.pids()), 1)
	t.add("their daemon", daemonBar, private(daemon), 1)
	r.hangUp()

	if err := r.work(ctx, editors*servers, calls); err != nil {
		return nil, err
	}
	time.Sleep(settle)
	t.add(fmt.Sprintf("the largest of 30 shims, at rest after %d calls each", calls), shimBar, largest(r.pids()), 1)
	t.add("their daemon, with its servers running", daemonBar, private(daemon), 1)
	return t, nil
}

// work opens sessions with the benchmark's own server, and leaves them open after some small calls.
func (r *rig) work(ctx context.Context, sessions, calls int) error {
	small := stdioFront.sizes[0]
	for range sessions {
		c, err := r.connect("mcpguard", r.command(ctx, r.mcpguard, "connect", "bench"))
		if err == nil {
			err = c.repeat(calls, small.name, small.bytes)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (c *client) repeat(calls int, tool string, bytes int) error {
	_, err := c.sample(size{name: tool, bytes: bytes, calls: calls})
	return err
}
