package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

const event = `{"session_id":"s","transcript_path":"/t","cwd":%q,"permission_mode":"default","hook_event_name":%q,` +
	`"tool_name":"Bash","tool_input":{"command":"go test ./..."},"tool_use_id":"call_ROUND"%s}`

// start holds the two commands that an agent waits for against the start of any Go program.
func start(ctx context.Context, r *rig) (*table, error) {
	const rounds, bar = 51, 4
	if _, err := r.hardened(ctx); err != nil {
		return nil, err
	}
	empty := filepath.Join(filepath.Dir(r.self), "empty")
	var emptied, connected, hooked []float64
	timed := func(samples *[]float64, do func() error) error {
		began := time.Now()
		defer func() { *samples = append(*samples, time.Since(began).Seconds()*1e3) }()
		return do()
	}
	for round := range rounds {
		hook := r.command(ctx, r.mcpguard, "hook")
		hook.Stdin = strings.NewReader(
			strings.ReplaceAll(fmt.Sprintf(event, r.project(), "PreToolUse", ""), "ROUND", fmt.Sprint(round)))
		err := errors.Join(r.endSessions(ctx), timed(&emptied, r.command(ctx, empty).Run), timed(&hooked, hook.Run),
			timed(&connected, func() error {
				stdin, stdout, err := r.start(r.command(ctx, r.mcpguard, "connect", "bench"))
				if err != nil {
					return err
				}
				return (&client{route: "connect", wire: pipes{stdin, bufio.NewReader(stdout)}}).greet()
			}))
		if err != nil {
			return nil, err
		}
	}
	t := &table{
		about:   fmt.Sprintf("From start to the first answer in ms, the median of %d.", rounds),
		columns: []string{"command", "an empty Go program", "mcpguard"},
	}
	t.addRounds("`connect`", bar, 0, emptied, connected)
	t.addRounds("`hook`", bar, 0, emptied, hooked)
	return t, r.checkAudited(ctx, rounds)
}

// agent measures what guarding a whole agent adds: a hook to each of its tools, and the wall to its start.
func agent(ctx context.Context, r *rig) (*table, error) {
	const rounds, wallBar = 51, 30
	project := r.project()
	script := filepath.Join(project, "empty.js")
	if err := errors.Join(r.configure(ctx), os.MkdirAll(filepath.Join(project, ".git", "hooks"), 0o700),
		os.Symlink("/bin/true", filepath.Join(project, "claude")), os.WriteFile(script, nil, 0o600)); err != nil {
		return nil, err
	}
	output := fmt.Sprintf(`,"tool_response":{"stdout":%q,"stderr":"","interrupted":false}`,
		strings.Repeat("ok  example.com/shop/cart 0.01s\n", 128)+r.secret)
	routes := []struct {
		argv         []string
		input, wants string
	}{
		{argv: []string{"node", script}},
		{argv: []string{r.mcpguard, "hook"}, input: fmt.Sprintf(event, project, "PreToolUse", "")},
		{argv: []string{r.mcpguard, "hook"}, input: fmt.Sprintf(event, project, "PostToolUse", output), wants: "masked"},
		{argv: []string{"./claude"}},
		{argv: []string{r.mcpguard, "run", "--", "./claude"}},
		{argv: []string{r.mcpguard, "run", "--host", "example.com", "--", "./claude"}},
	}
	samples := make([][]float64, len(routes))
	for round := range rounds {
		for i, route := range routes {
			cmd := r.command(ctx, route.argv[0], route.argv[1:]...)
			cmd.Stdin = strings.NewReader(strings.ReplaceAll(route.input, "ROUND", fmt.Sprint(round)))
			start := time.Now()
			out, err := cmd.CombinedOutput()
			samples[i] = append(samples[i], time.Since(start).Seconds()*1e3)
			if err != nil || !bytes.Contains(out, []byte(route.wants)) || route.wants == "" && len(out) > 0 {
				return nil, errors.Join(err, fmt.Errorf("%s printed %.1000q", cmd, out))
			}
		}
	}
	t := &table{
		about:   fmt.Sprintf("From start to exit in ms, the median of %d.", rounds),
		columns: []string{"what", "held against", "mcpguard"},
	}
	t.addRounds("a hook before a tool, against Node with an empty script", 1.0/3, 0, samples[0], samples[1])
	t.addRounds("a hook after it, with 4 KB of output and a secret to mask", 1.0/3, 0, samples[0], samples[2])
	t.add("what `run` adds to a program that does nothing", wallBar, median(samples[4])-median(samples[3]), 1)
	t.add("the same, with `--host`", wallBar, median(samples[5])-median(samples[3]), 1)
	return t, r.checkAudited(ctx, rounds)
}
