//go:build interop && linux

package interoptest

import (
	"context"
	"encoding/json"
	"fmt"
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
			results := m.runSuite(revision.name)
			scored := m.scoredScenarios(revision.name)
			passed := results.countPassed(t, scored)
			t.Logf("%d of %d", passed, len(scored))
			if passed != revision.scored || len(scored) != revision.scored {
				t.Errorf("want %d of %[1]d", revision.scored)
			}
			results.countPassed(t, revision.unscored)
		})
	}
}

type suiteCheck struct{ ID, Status, ErrorMessage string }

// suiteResults holds the checks of each scenario that ran.
type suiteResults map[string][]suiteCheck

var resultFolder = regexp.MustCompile(`^server-(.+)-\d{4}-\d\d-\d\dT`)

func (m *machine) runSuite(revision string) suiteResults {
	t := m.t
	t.Helper()
	guarded(m, "fixture", []string{"fixture"})
	access := m.tokenFor("fixture")

	ctx, cancel := context.WithTimeout(t.Context(), 3*patience)
	defer cancel()
	folder := filepath.Join(m.root, "results")
	report, err := m.command(ctx, "conformance", "server", "--requirements", revision, "--output-dir", folder,
		"--url", forwardWithToken(t, access.URL, access.Token)).CombinedOutput()
	if err != nil {
		t.Errorf("conformance: %v\n%s", err, report)
	} else if _, summary, found := strings.Cut(string(report), "Not scored"); found {
		t.Log("Not scored" + summary)
	}

	files, err := filepath.Glob(filepath.Join(folder, "*", "checks.json"))
	must(t, err)
	results := suiteResults{}
	for _, file := range files {
		name := resultFolder.FindStringSubmatch(filepath.Base(filepath.Dir(file)))
		if name == nil {
			t.Fatalf("%s names no scenario", file)
		}
		var checks []suiteCheck
		must(t, json.Unmarshal([]byte(m.read(file)), &checks))
		results[name[1]] = checks
	}
	return results
}

// scoredScenarios reads the suite's own list of what a revision requires of a server.
func (m *machine) scoredScenarios(revision string) []string {
	m.t.Helper()
	list := m.read(filepath.Join(npmDir, "node_modules/@modelcontextprotocol/conformance/requirements", revision+".yaml"))
	_, list, _ = strings.Cut(list, "\nserver:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	return strings.Fields(strings.ReplaceAll(list, " - ", " "))
}

// countPassed fails the test for each scenario that did not pass. It is stricter than the suite,
// which only warns of a lost notification, and passes a scenario that skipped its checks.
func (results suiteResults) countPassed(t *testing.T, scenarios []string) (passed int) {
	t.Helper()
	for _, scenario := range scenarios {
		succeeded, faults := 0, ""
		for _, check := range results[scenario] {
			switch check.Status {
			case "SUCCESS":
				succeeded++
			case "INFO":
			default:
				faults += fmt.Sprintf("\n%s %s: %s", check.Status, check.ID, check.ErrorMessage)
			}
		}
		if succeeded == 0 || faults != "" {
			t.Errorf("%s: %d checks succeeded%s", scenario, succeeded, faults)
			continue
		}
		passed++
	}
	return passed
}
