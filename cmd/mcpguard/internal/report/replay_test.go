package report

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
)

const replayConfig = `[servers.s]
command = "x"
ask = ["asked"]
rules = [
  { tool = "repo*", arg = "owner", only = ["acme"] },
  { tool = "repo*", arg = "branch", never = ["main"], else = "ask" },
  { tool = "read", arg = "path", under = ["${cwd}", "~/notes"] },
  { tool = "asked", arg = "to", only = ["me"], else = "ask" },
]`

func TestRun(t *testing.T) {
	t.Setenv("HOME", t.TempDir())
	t.Setenv("USERPROFILE", os.Getenv("HOME"))
	long, manyKeys := strings.Repeat("x", 5000), ""
	for i := range 500 {
		manyKeys += fmt.Sprintf(`"key%d":1,`, i)
	}
	for _, c := range []struct {
		tool, arguments, want string
		namesOnly             bool
	}{
		{tool: "repo", arguments: `{"owner":"acme"}`, want: "allowed"},
		{tool: "repo", arguments: `{"owner":"acme","body":"` + long + `"}`, want: "allowed"},
		{tool: "repo", arguments: `{"owner":"evil","branch":"main"}`, want: `refused: "evil"`},
		{tool: "repo", arguments: `{"owner":"evil","branch":"` + long + `"}`, want: `refused: "evil"`},
		{tool: "repo", arguments: `{"owner":"acme","branch":"main"}`, want: "asked"},
		{tool: "repo", arguments: `{"owner":"acme","branch":"` + long + `"}`, want: "unknown: cut short"},
		{tool: "repo", arguments: `{"branch":"main","owner":"` + long + `"}`, want: "unknown: cut short"},
		{tool: "repo", arguments: `{` + manyKeys + `"owner":"acme"}`, want: "unknown: cut short"},
		{tool: "repo", arguments: `{"owner":"` + mask.Placeholder("a") + `"}`, want: "unknown: masked"},
		{tool: "repo", arguments: `{"owner":"acme"}`, namesOnly: true, want: "unknown: name only"},
		{tool: "repo", arguments: `{"other":1}`, namesOnly: true, want: "refused: missing"},
		{tool: "repo_unpinned", arguments: `{}`, want: "unknown: no pinned schema"},
		{tool: "asked", arguments: `{"to":"me"}`, namesOnly: true, want: "asked"},
		{tool: "read", arguments: `{"path":"~/notes/a"}`, want: "allowed"},
		{tool: "read", arguments: `{"path":"~/project/a"}`, want: "unknown: not logged"},
		{tool: "read", arguments: `{"path":"a"}`, want: "refused: not an absolute path"},
	} {
		h := home.Dir(t.TempDir())
		mustReplay(t, os.WriteFile(h.Config(), []byte(replayConfig), 0o600))
		tool := []byte(`{"name":"repo","inputSchema":{"type":"object","properties":{"owner":{}}}}`)
		_, _, err := pins.NewShelf(h).Visit("s").See(pins.Tool, [][]byte{tool}, pins.Facts{}, pins.Policy{})
		mustReplay(t, err)
		log := audit.Open(h.Audit())
		mustReplay(t, log.Append(audit.Record{Server: "s", Tool: c.tool, Outcome: audit.Sent, Arguments: []byte(c.arguments), NamesOnly: c.namesOnly}))
		mustReplay(t, log.Append(audit.Record{Server: "s", Tool: c.tool, Outcome: audit.Refused, Duration: time.Second}))
		mustReplay(t, log.Close())

		report, err := RunReplay(h, "")
		mustReplay(t, err)
		got := strings.Repeat("allowed", report.Allowed)
		for verdict, groups := range map[string][]Group{"refused": report.Refused, "asked": report.Asked, "unknown": report.Unknown} {
			for _, group := range groups {
				got += verdict + ": " + group.Why
			}
		}
		verdict, why, _ := strings.Cut(c.want, ": ")
		if report.Calls != 1 || !strings.HasPrefix(got, verdict) || !strings.Contains(got, why) {
			t.Errorf("%s %.60s: %d calls, %s; want %s", c.tool, c.arguments, report.Calls, got, c.want)
		}
	}
}

func mustReplay(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
