//go:build interop && linux

package interoptest

import (
	"slices"
	"testing"
)

// TestRemoteConformance scores mcp-go's example server directly, and as a remote server behind the HTTP front.
func TestRemoteConformance(t *testing.T) {
	// The example's own scores are fixed here, so that two runs cannot agree by failing alike.
	for revision, score := range map[string]int{"2025-11-25": 30, "2026-07-28": 23} {
		t.Run(revision, func(t *testing.T) {
			t.Parallel()
			// The suite's verdicts are left aside: the example lacks tools that it requires.
			m := newMachine(t)
			want, _ := m.runSuite("server", revision, "--url", m.startExample())
			m = newMachine(t)
			guarded(m, "example", []string{m.startExample()})
			got, _ := m.runSuite("server", revision, "--url", m.frontURL("example"))

			passed := 0
			scored := m.scoredScenarios("server", revision)
			for _, scenario := range scored {
				if want.faults(scenario) == "" {
					passed++
				}
				if direct, guarded := want.outcomes(scenario), got.outcomes(scenario); !slices.Equal(direct, guarded) {
					t.Errorf("%s differs\n direct: %q%s\nguarded: %q%s", scenario, direct, want.faults(scenario), guarded, got.faults(scenario))
				}
			}
			t.Logf("%d of %d directly", passed, len(scored))
			if passed != score {
				t.Errorf("want %d", score)
			}
		})
	}
}

// outcomes names each check of a scenario with its status, less those that only inform.
func (results suiteResults) outcomes(scenario string) (outcomes []string) {
	for _, check := range results[scenario] {
		if check.Status != "INFO" {
			outcomes = append(outcomes, check.ID+" "+check.Status)
		}
	}
	slices.Sort(outcomes)
	return outcomes
}

func (m *machine) startExample() (url string) {
	m.t.Helper()
	port := newPort()
	m.serve(port, "CONFORMANCE_ADDR=127.0.0.1:"+port, "mcp-go-example")
	return "http://127.0.0.1:" + port + "/mcp"
}
