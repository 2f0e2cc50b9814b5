package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// agent measures what guarding a whole agent adds: a hook to each of its tools, and the wall to its start.
func agent(ctx context.Context, r *rig) (*table, error) {
	const rounds, wallBar = 51, 30
	project := filepath.Join(r.home, "project")
	script := filepath.Join(project, "empty.js")
	if err := errors.Join(r.configure(ctx), os.MkdirAll(filepath.Join(project, ".git", "hooks"), 0o700),
		os.Symlink("/bin/true", filepath.Join(project, "claude")), os.WriteFile(script, nil, 0o600)); err != nil {
		return nil, err
	}
	event := `{"session_id":"s","transcript_path":"/t","cwd":%q,"permission_mode":"default","hook_event_name":%q,` +
		`"tool_name":"Bash","tool_input":{"command":"go test ./..."},"tool_use_id":"call_ROUND"%s}`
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
			cmd.Dir, cmd.Stdin = project, strings.NewReader(strings.ReplaceAll(route.input, "ROUND", fmt.Sprint(round)))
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
	t.add("a hook before a tool, against Node with an empty script", median(samples[0]), median(samples[1]), 1.0/3)
	t.add("a hook after it, with 4 KB of output and a secret to mask", median(samples[0]), median(samples[2]), 1.0/3)
	t.add("what `run` adds to a program that does nothing", wallBar, median(samples[4])-median(samples[3]), 1)
	t.add("the same, with `--host`", wallBar, median(samples[5])-median(samples[3]), 1)
	return t, r.checkAudited(ctx, rounds)
}
