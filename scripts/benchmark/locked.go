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
}

// locked holds hardened servers against npx. The registry is on loopback, which is npx's best case.
func locked(ctx context.Context, r *rig) (*table, error) {
	const launches, fenceBar = 15, 30
	registry, project := registrytest.New(), filepath.Join(r.home, "project")
	defer registry.Close()
	program, err := exec.LookPath("mcp-server-memory")
	if err := errors.Join(err, checkContained(), r.configure(ctx), os.Mkdir(project, 0o700),
		registry.PublishInstalled(filepath.Join(program, "..", "..")),
		os.WriteFile(filepath.Join(r.home, ".npmrc"), []byte(registry.NPMRC()), 0o600)); err != nil {
		return nil, err
	}
	// Eager, so that the answer is the server's own and not a record.
	config := "keystore = 'file'\n[defaults]\nstart = 'eager'\n"
	harden := []string{"harden", "--yes"}
	for i, name := range lockedServers {
		argv := []string{"npx", "-y", name}
		if strings.HasSuffix(name, "filesystem") {
			argv = append(argv, project)
		}
		if _, err := r.openCommand(ctx, argv); err != nil {
			return nil, err
		}
		r.hangUp()
		config += fmt.Sprintf("[servers.s%d]\ncommand = 'npx'\nargs = ['%s']\n", i, strings.Join(argv[1:], "', '"))
		harden = append(harden, fmt.Sprint("s", i))
	}
	config += fmt.Sprintf("[servers.plain]\n%[1]s[servers.fenced]\n%[1]ssandbox.base = 'fence'\n",
		fmt.Sprintf("command = %q\nargs = ['server']\ncwd = %q\nenv.%s = 'x'\n", r.self, project, secretVariable))
	own := filepath.Join(r.home, ".mcpguard")
	if err := os.WriteFile(filepath.Join(own, "config.toml"), []byte(config), 0o600); err != nil {
		return nil, err
	}
	out, err := r.run(ctx, "", harden...)
	text, _ := os.ReadFile(filepath.Join(own, "config.toml"))
	if strings.Count(string(text), "locked") != len(lockedServers) {
		return nil, errors.Join(err, fmt.Errorf("not every server was locked: %s", out))
	}

	routes := [][]string{
		{"npx", "-y", lockedServers[0]}, {r.mcpguard, "connect", "s0"},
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
	t.add("server-memory, locked and confined, against warm `npx -y`", median(samples[0]), median(samples[1]), 0.5)
	t.add("a minimal server, fenced, against the same with no sandbox", median(samples[2]), median(samples[3]), 0)
	t.add("what that fence adds", fenceBar, max(0.1, median(samples[3])-median(samples[2])), 1)
	t.add("eight locked servers with their downloads, against npx's folder for them",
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
