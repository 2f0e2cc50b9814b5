//go:build interop && linux

package interoptest

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// TestConformance runs the official suite against scripts/fixture behind mcpguard's default guards.
func TestConformance(t *testing.T) {
	for _, revision := range []struct {
		name     string
		scored   int
		unscored []string // those that must pass all the same
	}{
		{"2025-11-25", 30, []string{"server-session-lifecycle", "json-schema-2020-12"}},
		{"2026-07-28", 37, []string{"http-header-validation", "http-custom-header-server-validation", "json-schema-2020-12"}},
	} {
		t.Run(revision.name, func(t *testing.T) {
			m := newMachine(t)
			guarded(m, "fixture", []string{"fixture"})
			results, err := m.runSuite("server", revision.name, "--url", m.frontURL("fixture"))
			if err != nil {
				t.Error(err)
			}
			scored := m.scoredScenarios("server", revision.name)
			passed := results.countPassed(t, scored)
			t.Logf("%d of %d", passed, len(scored))
			if passed != revision.scored || len(scored) != revision.scored {
				t.Errorf("want %d of %[1]d", revision.scored)
			}
			results.countPassed(t, revision.unscored)
		})
	}
}

type suiteCheck struct{ ID, Name, Status, ErrorMessage string }

// suiteResults holds the checks of each scenario that ran.
type suiteResults map[string][]suiteCheck

var resultFolder = regexp.MustCompile(`^(?:server-)?(.+)-\d{4}-\d\d-\d\dT`)

// frontURL leads to a server through the HTTP front, with no token needed.
func (m *machine) frontURL(server string) string {
	m.t.Helper()
	access := m.tokenFor(server)
	return forwardWithToken(m.t, access.URL, access.Token)
}

// runSuite tests a "server" or a "client". Its error is the suite's own verdict.
func (m *machine) runSuite(side, revision string, flags ...string) (suiteResults, error) {
	t := m.t
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	folder := filepath.Join(m.root, "results")
	argv := []string{"conformance", side, "--requirements", revision, "--output-dir", folder}
	report, verdict := m.command(ctx, append(argv, flags...)...).CombinedOutput()
	must(t, ctx.Err())
	if verdict != nil {
		verdict = fmt.Errorf("conformance: %w\n%s", verdict, report[max(0, len(report)-6000):])
	} else if _, summary, found := strings.Cut(string(report), "Not scored"); found {
		t.Log("Not scored" + summary)
	}

	results := suiteResults{}
	for _, pattern := range []string{"*/checks.json", "auth/*/checks.json"} {
		files, err := fs.Glob(os.DirFS(folder), pattern)
		must(t, err)
		for _, file := range files {
			name := resultFolder.FindStringSubmatch(file)
			if name == nil {
				t.Fatalf("%s names no scenario", file)
			}
			var checks []suiteCheck
			must(t, json.Unmarshal([]byte(m.read(filepath.Join(folder, file))), &checks))
			results[name[1]] = checks
		}
	}
	return results, verdict
}

// scoredScenarios reads the suite's own list of what a revision requires of a "server" or a "client".
func (m *machine) scoredScenarios(side, revision string) []string {
	m.t.Helper()
	list := m.read(filepath.Join(npmDir, "node_modules/@modelcontextprotocol/conformance/requirements", revision+".yaml"))
	_, list, _ = strings.Cut(list, "\n"+side+":\n")
	list, _, _ = strings.Cut(list, "\n\n")
	return strings.Fields(strings.ReplaceAll(list, " - ", " "))
}

// countPassed fails the test for each scenario that did not pass.
func (results suiteResults) countPassed(t *testing.T, scenarios []string) (passed int) {
	t.Helper()
	for _, scenario := range scenarios {
		if faults := results.faults(scenario); faults != "" {
			t.Errorf("%s:%s", scenario, faults)
			continue
		}
		passed++
	}
	return passed
}

// faults is empty if a scenario passed. It is stricter than the suite, which only warns of a lost
// notification, and passes a scenario that skipped its checks.
func (results suiteResults) faults(scenario string) (faults string) {
	succeeded := false
	for _, check := range results[scenario] {
		switch check.Status {
		case "SUCCESS":
			succeeded = true
		case "INFO":
		default:
			faults += fmt.Sprintf("\n%s %s: %s", check.Status, check.ID, check.ErrorMessage)
		}
	}
	if !succeeded {
		faults += "\nno check succeeded"
	}
	return faults
}
