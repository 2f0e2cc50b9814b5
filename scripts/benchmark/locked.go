package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/testkit/registrytest"
)

// The servers that need no key to start. The first is timed.
var lockedServers = []string{
	"@modelcontextprotocol/server-memory", "@modelcontextprotocol/server-everything",
	"@modelcontextprotocol/server-sequential-thinking", "@modelcontextprotocol/server-filesystem",
	"@modelcontextprotocol/server-github", "@notionhq/notion-mcp-server", "@playwright/mcp", "@upstash/context7-mcp",
	"chrome-devtools-mcp", "exa-mcp-server", "tavily-mcp", "@circleci/mcp-server-circleci",
}

func npx(name string) []string {
	if strings.HasSuffix(name, "filesystem") {
		return []string{"npx", "-y", name, "."}
	}
	return []string{"npx", "-y", name}
}

// harden has npx fetch the servers, and mcpguard harden them as s0, s1 and so on. more ends the config.
func (r *rig) harden(ctx context.Context, registry *registrytest.Registry, more string) error {
	program, err := exec.LookPath("mcp-server-memory")
	if err := errors.Join(err, checkContained(), r.configure(ctx),
		registry.PublishInstalled(filepath.Join(program, "..", "..")),
		os.WriteFile(filepath.Join(r.home, ".npmrc"), []byte(registry.NPMRC()), 0o600)); err != nil {
		return err
	}
	config, harden := "keystore = 'file'\n", []string{"harden", "--yes"}
	for i, name := range lockedServers {
		if _, err := r.openCommand(ctx, npx(name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		r.hangUp()
		config += fmt.Sprintf("[servers.s%d]\ncommand = 'npx'\nargs = ['%s']\n", i, strings.Join(npx(name)[1:], "', '"))
		harden = append(harden, fmt.Sprint("s", i))
	}
	path := filepath.Join(r.home, ".mcpguard", "config.toml")
	if err := os.WriteFile(path, []byte(config+more), 0o600); err != nil {
		return err
	}
	out, err := r.run(ctx, "", harden...)
	if text, _ := os.ReadFile(path); strings.Count(string(text), "locked") != len(lockedServers) {
		return errors.Join(err, fmt.Errorf("not every server was locked: %s", out))
	}
	return nil
}

// editor opens every server at once, as an editor does at its start. The daemon has met each, and is not running.
func editor(ctx context.Context, r *rig) (*table, error) {
	const rounds = 5
	registry := registrytest.New()
	defer registry.Close()
	if err := r.harden(ctx, registry, ""); err != nil {
		return nil, err
	}
	var times, sizes [2][]float64
	for range rounds + 1 {
		for route := range 2 {
			began, opened := time.Now(), make(chan error)
			for i, name := range lockedServers {
				argv := [][]string{npx(name), {r.mcpguard, "connect", fmt.Sprint("s", i)}}[route]
				go func() { _, err := r.openCommand(ctx, argv); opened <- err }()
			}
			var err error
			for range lockedServers {
				err = errors.Join(err, <-opened)
			}
			times[route] = append(times[route], time.Since(began).Seconds()*1e3)
			time.Sleep(settle)
			sizes[route] = append(sizes[route], private(others()...))
			if err = errors.Join(err, r.stop()); err != nil {
				return nil, err
			}
			for ctx.Err() == nil && len(others()) > 0 {
				time.Sleep(100 * time.Millisecond)
			}
		}
	}
	t := &table{
		about:   fmt.Sprintf("%d real servers at once, the median of %d.", len(lockedServers), rounds),
		columns: []string{"what", "npx", "mcpguard"},
	}
	t.addRounds("to all their tool lists, in ms", 1.0/20, 0, times[0][1:], times[1][1:]) // the first is the meeting
	t.addRounds("private memory of all processes, in MB", 1.0/10, 0, sizes[0][1:], sizes[1][1:])
	return t, nil
}

// locked holds hardened servers against npx. The registry is on loopback, which is npx's best case.
func locked(ctx context.Context, r *rig) (*table, error) {
	const launches, fenceBar = 15, 30
	registry, own := registrytest.New(), filepath.Join(r.home, ".mcpguard")
	defer registry.Close()
	// Eager, so that the answer is the server's own and not a record.
	more := fmt.Sprintf("[defaults]\nstart = 'eager'\n[servers.plain]\n%[1]s[servers.fenced]\n%[1]ssandbox.base = 'fence'\n",
		fmt.Sprintf("command = %q\nargs = ['server']\nenv.%s = 'x'\n", r.self, secretVariable))
	if err := r.harden(ctx, registry, more); err != nil {
		return nil, err
	}

	routes := [][]string{
		npx(lockedServers[0]), {r.mcpguard, "connect", "s0"},
		{r.mcpguard, "connect", "plain"}, {r.mcpguard, "connect", "fenced"},
	}
	samples := make([][]float64, len(routes))
	for range launches {
		for i, argv := range routes {
			start := time.Now()
			if _, err := r.openCommand(ctx, argv); err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], time.Since(start).Seconds()*1e3)
			if err := r.endSessions(ctx); err != nil {
				return nil, err
			}
		}
	}
	t := &table{
		about:   fmt.Sprintf("From launch to the tool list in ms, the median of %d; and disk in MB.", launches),
		columns: []string{"what", "held against", "mcpguard"},
	}
	t.addRounds("server-memory, locked and confined, against warm `npx -y`", 0.5, 0, samples[0], samples[1])
	t.add("a minimal server, fenced, against the same with no sandbox", median(samples[2]), median(samples[3]), 0)
	t.add("what that fence adds", fenceBar, max(0.1, median(samples[3])-median(samples[2])), 1)
	t.add("twelve locked servers with their downloads, against npx's folder for them",
		diskUse(filepath.Join(r.home, ".npm")), diskUse(filepath.Join(own, "packages")), 0)
	t.add("the same, less the downloads", diskUse(filepath.Join(r.home, ".npm", "_npx")),
		diskUse(filepath.Join(own, "packages"))-diskUse(filepath.Join(own, "packages", ".cache")), 0)
	return t, nil
}

// diskUse is in MB, and counts a file with several names once.
func diskUse(folder string) (megabytes float64) {
	out, _ := exec.CommandContext(context.Background(), "du", "-sk", folder).Output()
	_, _ = fmt.Sscan(string(out), &megabytes)
	return megabytes * 1024 / 1e6
}
