package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
)

func logFixture(t *testing.T) (*app, func(audit.Record)) {
	t.Helper()
	a := &app{home: home.Dir(t.TempDir())}
	log := audit.Open(a.home.Audit())
	t.Cleanup(func() { _ = log.Close() })
	return a, func(r audit.Record) {
		if err := log.Append(r); err != nil {
			t.Error(err)
		}
	}
}

func runLog(ctx context.Context, a *app, out io.Writer, args string) error {
	cmd := a.logCommand()
	cmd.SetArgs(append([]string{}, strings.Fields(args)...))
	cmd.SetOut(out)
	cmd.SetErr(io.Discard)
	cmd.SilenceUsage = true
	return cmd.ExecuteContext(ctx)
}

func TestLogLimitAndVerify(t *testing.T) {
	a, record := logFixture(t)
	for range 60 {
		record(audit.Record{Tool: "echo", Outcome: audit.OK})
	}
	expect := func(args, text string, count int, ok bool) {
		t.Helper()
		var out strings.Builder
		if err := runLog(t.Context(), a, &out, args); (err == nil) != ok || strings.Count(out.String(), text) != count {
			t.Errorf("log %s: %v; want %d of %s in %s", args, err, count, text, &out)
		}
	}
	for args, count := range map[string]int{"": 50, "-n 55": 55, "-n 0": 0, "--json": 60, "--json -n 3": 3, "--since 1h": 50, "--until 1h": 0} {
		expect(args, "echo", count, true)
	}
	expect("verify", "intact: 60 records in 1 file.", 1, true)

	paths, _ := filepath.Glob(filepath.Join(a.home.Audit(), "*.jsonl"))
	data, _ := os.ReadFile(paths[0])
	if err := os.WriteFile(paths[0], bytes.Replace(data, []byte(`"seq":7,`), []byte(`"seq":7, `), 1), 0o600); err != nil {
		t.Fatal(err)
	}
	expect("verify", ".jsonl:7: seq 7: changed", 1, false)
	expect("verify --json", `"line": 7`, 1, false)
}

func TestLogFollowsBeforeAnyLog(t *testing.T) {
	a, record := logFixture(t)
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	from, to := io.Pipe()
	go func() { _ = to.CloseWithError(runLog(ctx, a, to, "-f --json")) }()
	time.Sleep(50 * time.Millisecond)
	buffer := make([]byte, 4096)
	for _, tool := range []string{"first", "second"} {
		record(audit.Record{Tool: tool})
		if n, err := from.Read(buffer); !bytes.Contains(buffer[:n], []byte(tool)) || bytes.Count(buffer[:n], []byte("\n")) != 1 {
			t.Fatalf("%s: %v", buffer[:n], err)
		}
	}
	stop()
	if rest, err := io.ReadAll(from); err != nil || len(rest) > 0 {
		t.Fatalf("%s: %v", rest, err)
	}
}

// writeFunc lets a test act in the middle of a command's output.
type writeFunc func([]byte)

func (w writeFunc) Write(p []byte) (int, error) { w(p); return len(p), nil }

func TestLogLimitHoldsWhileCallsArrive(t *testing.T) {
	for _, args := range []string{"--json -n 100", "-n 100"} {
		a, record := logFixture(t)
		for range 120 {
			record(audit.Record{Tool: "early", Outcome: audit.OK})
		}
		var out strings.Builder
		err := runLog(t.Context(), a, writeFunc(func(p []byte) {
			out.Write(p)
			record(audit.Record{Tool: "late", Outcome: audit.OK})
		}), args)
		early, late := strings.Count(out.String(), "early"), strings.Count(out.String(), "late")
		if err != nil || early != 100 || late != 0 {
			t.Errorf("log %s: %d early and %d late records, %v", args, early, late, err)
		}
	}
}
