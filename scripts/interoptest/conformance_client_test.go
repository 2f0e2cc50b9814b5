//go:build interop && linux

package interoptest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// mustStop has the scenarios in which a client must give up, and the cause that mcpguard must name.
// The suite would pass some of them for a client that gave up for any cause.
var mustStop = map[string]string{
	"auth/resource-mismatch":        "a login to another resource",
	"auth/metadata-issuer-mismatch": "for another issuer than the server names",
	"auth/iss-supported-missing":    "lacks the iss parameter",
	"auth/iss-wrong-issuer":         "in its iss parameter",
	"auth/iss-unexpected":           "in its iss parameter",
	"auth/iss-normalized":           "in its iss parameter",
	"auth/scope-retry-limit":        "that the login already holds",
}

// TestClientConformance runs the official suite's client scenarios against mcpguard, through scripts/clientdriver.
func TestClientConformance(t *testing.T) {
	const revision = "2026-07-28"
	m := newMachine(t)
	results, err := m.runSuite("client", revision, "--command", "clientdriver", "--timeout", fmt.Sprint(patience.Milliseconds()))
	if err != nil {
		t.Error(err)
	}
	// The scenario looks for headers on two methods that its revision does not have.
	results["http-standard-headers"] = slices.DeleteFunc(results["http-standard-headers"], func(c suiteCheck) bool {
		return c.Status == "SKIPPED" && (strings.HasSuffix(c.Name, "_initialize") || strings.HasSuffix(c.Name, "_notifications_initialized"))
	})

	var oauth, others int
	for _, scenario := range m.scoredScenarios("client", revision) {
		t.Run(scenario, func(t *testing.T) {
			results.countPassed(t, []string{scenario})
			stdout, stderr := m.driverOutput(scenario)
			cause, stops := mustStop[scenario]
			if strings.HasSuffix(stdout, "done\n") == stops || !strings.Contains(stderr, cause) {
				t.Errorf("want the driver to stop: %t, for the cause %q", stops, cause)
			}
			switch {
			case t.Failed():
				t.Logf("the driver printed:\n%s%s", stdout, stderr)
			case strings.HasPrefix(scenario, "auth/"):
				oauth++
			default:
				others++
			}
		})
	}
	t.Logf("%d OAuth scenarios and %d others passed", oauth, others)
	if oauth != 25 || others != 7 {
		t.Error("want 25 and 7")
	}
}

func (m *machine) driverOutput(scenario string) (stdout, stderr string) {
	folders, _ := filepath.Glob(filepath.Join(m.root, "results", scenario+"-[0-9]*")) // the pattern is valid
	if len(folders) != 1 {
		return "", ""
	}
	return m.read(filepath.Join(folders[0], "stdout.txt")), m.read(filepath.Join(folders[0], "stderr.txt"))
}
