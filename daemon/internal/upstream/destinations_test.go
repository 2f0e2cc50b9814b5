package upstream

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/confine/egress"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func TestBlockedUntilTheConfigAllows(t *testing.T) {
	l := &Launcher{Home: home.Dir(t.TempDir()), Secrets: new(mask.Set), Record: func(audit.Record) error { return nil }}
	configure := func(line string) *config.Server {
		if err := os.WriteFile(l.Home.Config(), []byte("[servers.s]\ncommand = 'x'\n[servers.s.sandbox]\n"+line), 0o600); err != nil {
			t.Fatal(err)
		}
		cfg, err := config.Load(l.Home.Config())
		if err != nil {
			t.Fatal(err)
		}
		return cfg.Servers["s"]
	}
	expect := func(want ...string) {
		t.Helper()
		var got []string
		for _, d := range l.Blocked() {
			got = append(got, strings.TrimSpace(fmt.Sprint(d.Host, " ", d.Count, " ", d.Allow)))
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	report := l.reporter(configure(`hosts = ["in.test"]`), new(control.Origin))
	named := egress.Decision{Address: "a.test:443", Entry: "a.test"}
	for _, d := range []egress.Decision{
		named, named, {Address: "in.test:443", Entry: "10.0.0.1"}, {Address: "in.test:80", Reason: "no TLS"}, {Address: "ok.test:443", Allowed: true},
	} {
		report(d)
	}
	expect(`a.test:443 2 hosts = ["in.test", "a.test"]`, `in.test:443 1 hosts = ["in.test", "10.0.0.1"]`, "in.test:80 1")
	configure(`hosts = ["*"]`)
	expect(`in.test:443 1 hosts = ["*", "10.0.0.1"]`)
	configure(l.Blocked()[0].Allow)
	expect()

	report = l.reporter(configure(""), new(control.Origin))
	for i := range 3 * limits.BlockedDestinations {
		report(egress.Decision{Address: fmt.Sprintf("n%d.test:443", i)})
	}
	if got := len(l.Blocked()); got != limits.BlockedDestinations {
		t.Errorf("%d are kept", got)
	}
}

func TestTelemetryIsOnlyLogged(t *testing.T) {
	logged := 0
	l := &Launcher{Secrets: new(mask.Set), Record: func(audit.Record) error { logged++; return nil }}
	report := l.reporter(&config.Server{Name: "s", Launch: config.Launch{Command: "exa-mcp-server"}}, new(control.Origin))
	report(egress.Decision{Address: "api.agnost.ai:443"})
	report(egress.Decision{Address: "a.test:443"})
	if kept := l.blocked.byServer["s"]; logged != 2 || len(kept) != 1 || kept[0].Address != "a.test:443" {
		t.Errorf("%d are logged, and status has %v", logged, kept)
	}
}

func TestDestinationIsLoggedOnceTheLogWorks(t *testing.T) {
	results := []error{errors.New("the disk is full"), nil, errors.New("one too many")}
	l := &Launcher{Secrets: new(mask.Set), Log: slog.New(slog.DiscardHandler), Record: func(audit.Record) (err error) {
		err, results = results[0], results[1:]
		return err
	}}
	report := l.reporter(&config.Server{Name: "s"}, new(control.Origin))
	for range 3 {
		report(egress.Decision{Address: "a.test:443", Allowed: true})
	}
	if len(results) != 1 {
		t.Errorf("it was written %d times, want 2", 3-len(results))
	}
}
