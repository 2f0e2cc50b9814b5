package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/audit"
)

// linear is the most that ten times the job may cost. The rest is for the processor's caches, and the collector's
// timing.
const linear = 13

// A job is done by a new daemon that has one session open, at a scale of 1 or 10.
type job struct {
	name  string
	tools int    // that the server adds to its list
	page  int    // how many of them go on a page, if not all; what is written then gets a row too
	ends  bool   // `status`, and the end of its sessions, get a row too
	keys  string // for the config, numbered at #
	each  int    // how often they stand there, at a scale of 1
	do    func(ctx context.Context, r *rig, c *client, scale int) error
}

var jobs = []job{
	{name: "20 results of 1 MB, and of 10 MB", do: func(_ context.Context, _ *rig, c *client, scale int) error {
		return c.repeat(20, fmt.Sprint(scale, "MB"), scale<<20)
	}},
	{name: "10 calls with arguments of 1 MB, and of 10 MB",
		do: func(_ context.Context, _ *rig, c *client, scale int) error {
			text := strconv.Quote(sampleText(scale << 20))
			for i := range 10 {
				answer, _, err := c.request("tools/call",
					fmt.Sprintf(`{"name":"100B","arguments":{"page":%d,"text":%s}}`,
						i, text))
				if err != nil || !bytes.Contains(answer, []byte(textResult(sampleText(100)))) {
					return errors.Join(err, fmt.Errorf("wrong answer: %.300s", answer))
				}
			}
			return nil
		}},
	{name: "100 tools, and 1,000: pinned, then listed and called 10 times", tools: 100,
		do: func(_ context.Context, _ *rig, c *client, scale int) error {
			for range 10 {
				answer, _, err := c.request("tools/list", `{}`)
				if listed := bytes.Count(answer, []byte(`"name":"tool_`)); err != nil || listed != 100*scale {
					return errors.Join(err, fmt.Errorf("%d tools were listed", listed))
				}
				if err := c.repeat(1, "100B", 100); err != nil {
					return err
				}
			}
			return nil
		}},
	{name: "500 tools, and 5,000, at 50 a page: pinned and called", tools: 500, page: 50,
		do: func(_ context.Context, _ *rig, c *client, scale int) error {
			listed := strings.Count(c.list, `"name":"tool_`)
			for cursor := 50; cursor <= 500*scale; cursor += 50 {
				answer, _, err := c.request("tools/list", fmt.Sprintf(`{"cursor":"%d"}`, cursor))
				if err != nil {
					return err
				}
				listed += bytes.Count(answer, []byte(`"name":"tool_`))
			}
			if listed != 500*scale {
				return fmt.Errorf("%d tools were listed", listed)
			}
			return c.repeat(1, "100B", 100)
		}},
	{name: "30 sessions, and 300, with 30 calls each", ends: true,
		do: func(ctx context.Context, r *rig, _ *client, scale int) error {
			return r.work(ctx, 30*scale-1, 30)
		}},
	{name: "100 rules, and 1,000, on 1,000 calls", each: 100,
		keys: "[[servers.bench.rules]]\ntool = '*'\narg = 'path'\nnever = ['private-#/*']\n",
		do:   func(_ context.Context, _ *rig, c *client, _ int) error { return c.repeat(1000, "100B", 100) }},
	{name: "10 servers, and 100, with a session and 30 calls each", each: 10, ends: true,
		keys: "[servers.s#]\ncommand = 'SELF'\nargs = ['server']\nenv." + secretVariable + " = '${secret:bench}'\n",
		do: func(ctx context.Context, r *rig, _ *client, scale int) error {
			for i := range 10 * scale {
				c, err := r.connect("mcpguard", r.command(ctx, r.mcpguard, "connect", fmt.Sprint("s", i)))
				if err == nil {
					err = c.repeat(30, "100B", 100)
				}
				if err != nil {
					return err
				}
			}
			return nil
		}},
}

func growth(ctx context.Context, r *rig) (*table, error) {
	t := &table{
		about:   "What the daemon and its shims spend on a job, and on ten times that job.",
		columns: []string{"job", "small", "large"},
	}
	for _, j := range jobs {
		small, err := r.cost(ctx, j, 1)
		large, largeErr := r.cost(ctx, j, 10)
		if err = errors.Join(err, largeErr); err != nil {
			return nil, fmt.Errorf("%s: %w", j.name, err)
		}
		t.add(j.name+": processor time in ms", small.time, large.time, linear)
		t.add("the same: rise of the daemon's peak memory in MB", small.memory, large.memory, linear)
		if j.page > 0 {
			t.add("the same: MB that the daemon writes, to files and sockets", small.written, large.written, linear)
		}
		if j.ends {
			t.add("the same: ms until `status` has answered", small.status, large.status, linear)
			t.add("the same: processor time in ms to end them all at once", small.ending, large.ending, linear)
		}
	}
	return t, nil
}

type cost struct{ time, memory, written, status, ending float64 }

func (r *rig) cost(ctx context.Context, j job, scale int) (spent cost, err error) {
	r.keys = ""
	for i := range j.each * scale {
		r.keys += strings.NewReplacer("#", strconv.Itoa(i), "SELF", r.self).Replace(j.keys)
	}
	if err := r.configure(ctx, strconv.Itoa(j.tools*scale), strconv.Itoa(j.page)); err != nil {
		return spent, err
	}
	_, startErr := r.run(ctx, "", "daemon", "start")
	status, err := r.status(ctx)
	if err = errors.Join(startErr, err); err != nil {
		return spent, err
	}
	daemon := status.Daemon.PID
	atStart, held := processorTime(daemon), peak(daemon)
	c, err := r.connect("mcpguard", r.command(ctx, r.mcpguard, "connect", "bench"))
	if err == nil {
		err = j.do(ctx, r, c, scale)
	}
	atEnd := processorTime(daemon)
	spent = cost{time: atEnd - atStart + processorTime(r.pids()...), memory: peak(daemon) - held}
	spent.written = written(daemon)
	asked := time.Now()
	_, statusErr := r.status(ctx)
	spent.status, atEnd = time.Since(asked).Seconds()*1e3, processorTime(daemon)
	err = errors.Join(err, statusErr, r.endSessions(ctx))
	spent.ending = processorTime(daemon) - atEnd
	return spent, errors.Join(err, r.stop())
}

// longLog times the commands that read the log. Those that show its end must not slow down as it grows.
func longLog(ctx context.Context, r *rig) (*table, error) {
	const flat = 1.5
	commands := []struct {
		line string
		runs int
		bar  float64
	}{
		{"status", 15, flat}, {"log", 15, flat}, {"log --outcome refused", 3, linear}, {"log --json", 3, linear},
		{"log summary --since 1d", 3, linear}, {"log verify", 3, linear},
	}
	if err := r.configure(ctx); err != nil {
		return nil, err
	}
	log, written := audit.Open(filepath.Join(r.home, ".mcpguard", "audit")), uint64(0)
	defer log.Close()
	times := map[string][]float64{}
	for _, records := range []uint64{100_000, 1_000_000} {
		for ; written < records; written++ {
			record := audit.Record{
				Session: "abcdefgh", Agent: "editor", Client: "bench", Server: "bench", Tool: "read",
				Folder: "/projects/shop", Call: written/2 + 1, Outcome: audit.OK, Duration: time.Millisecond,
			}
			if written%2 == 0 {
				record.Outcome, record.Duration = audit.Sent, 0
				record.Arguments = fmt.Appendf(nil, `{"path":"docs/page-%d.md"}`, written)
			}
			if err := log.Append(record); err != nil {
				return nil, err
			}
		}
		for _, c := range commands {
			var samples []float64
			for range c.runs {
				cmd := r.command(ctx, r.mcpguard, strings.Fields(c.line)...)
				if err := cmd.Run(); err != nil {
					return nil, fmt.Errorf("mcpguard %s: %w", c.line, err)
				}
				samples = append(samples, (cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()*1e3)
			}
			times[c.line] = append(times[c.line], median(samples))
		}
	}
	t := &table{
		about:   "Processor time in ms, by the records in the log. None of them is a refusal.",
		columns: []string{"command", "100,000", "1,000,000"},
	}
	for _, c := range commands {
		t.add("`"+c.line+"`", times[c.line][0], times[c.line][1], c.bar)
	}
	return t, nil
}
