package report

import (
	"bytes"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

type verdict int

const (
	allowed verdict = iota
	asked
	unknown
	refused
)

// finding is a verdict with its cause, by which calls are grouped, and perhaps more about this call.
type finding struct {
	verdict    verdict
	cause, why string
}

func judge(server *config.Server, r audit.Record, schema mcp.Value, w rules.World) finding {
	if server == nil {
		return finding{verdict: refused, cause: "the server is not in the config"}
	}
	if !server.Shows(r.Tool) {
		return finding{verdict: refused, cause: "allow or hide leaves the tool out"}
	}
	var worst, mayAsk finding
	if server.Asks(r.Tool) {
		worst = finding{verdict: asked, cause: "the tool is in ask"}
	}
	for _, rule := range server.Rules {
		if !textutil.Glob(rule.Tool, r.Tool) {
			continue
		}
		if found := judgeRule(rule, r, schema, w); found.verdict == unknown && rule.Else == "ask" {
			mayAsk = found // in doubt only if nothing else asks or refuses
		} else if found.verdict > worst.verdict {
			worst = found
		}
	}
	if worst.verdict == allowed {
		return mayAsk
	}
	return worst
}

func judgeRule(rule settings.Rule, r audit.Record, schema mcp.Value, w rules.World) finding {
	arguments := mcp.Value{Raw: r.Arguments}
	doubt := func(why string) finding {
		return finding{verdict: unknown, cause: "the argument " + strconv.Quote(rule.Arg) + " " + why}
	}
	try := func(rule settings.Rule) rules.Result {
		return rules.Judge([]settings.Rule{rule}, r.Tool, arguments, schema, w)
	}
	found := rules.Find(rule.Arg, arguments)
	if why := lost(rule.Arg, r, found); why != "" {
		return doubt(why)
	}
	result := try(rule)
	if result.Failed && slices.ContainsFunc(rule.Under, func(folder string) bool { return strings.HasPrefix(folder, "${cwd}") }) {
		anywhere := rule
		anywhere.Under = []string{filepath.VolumeName(w.Home) + string(filepath.Separator)}
		if !try(anywhere).Failed {
			return doubt("may have been under ${cwd}, which is not logged")
		}
	}
	cause := rule.Arg + " " + rules.Demand(rule)
	switch {
	case result.Ask:
		return finding{asked, cause, result.Text}
	case result.Failed:
		return finding{refused, cause, result.Text}
	case found.Absent && !schema.Present():
		return doubt("is missing, and no pinned schema says whether the tool has it")
	}
	return finding{}
}

// lost says why a record may not have the argument as it was given, or is empty.
func lost(arg string, r audit.Record, found rules.Found) string {
	holds := func(key string) bool { return strings.HasPrefix(arg+".", key+".") }
	logged := slices.ContainsFunc(mcp.Value{Raw: r.Arguments}.Object().Members, func(m mcp.Member) bool { return holds(m.Name()) })
	switch {
	case r.NamesOnly && logged:
		return "was logged by name only"
	case r.Cut == audit.CutKeys && !logged, slices.ContainsFunc(r.Shortened, holds):
		return "was cut short in the log"
	case slices.ContainsFunc(found.Values, func(v mcp.Value) bool { return bytes.Contains(v.Raw, []byte(mask.Opening)) }):
		return "is masked in the log"
	}
	return ""
}
