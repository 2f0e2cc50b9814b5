package e2e

import (
	"crypto/rand"
	"strings"
	"testing"
)

// After a fault at any step, every editor's entry works, and both a second try and an undo do their whole job.
func TestSetupSurvivesAFaultAtEachStep(t *testing.T) {
	skipUnderRace(t, "each step is slow there, and none is about threads")
	const undo = "setup --undo --yes"
	for line, c := range map[string]struct{ prepare, again, leaves string }{
		"setup --yes --no-harden": {"daemon start", "setup --yes --no-harden", "none"},
		"harden --yes":            {"setup --yes --no-harden --no-hooks", "setup --yes --no-hooks", "fenced"},
		undo:                      {"setup --yes", "", ""},
	} {
		for _, f := range faults {
			t.Run(line+" meets "+f.name, func(t *testing.T) {
				d := newKeyHolder(t)
				s := d.newStepper()
				staged := "sk_" + "live_" + rand.Text() // the index is written before its value too
				d.put(cursor, `{"mcpServers": {"s": {"command": "SELF", "args": ["plain", "--api-key=`+staged+`"], "env": {"API_TOKEN": "<TOKEN>"}}}}`)
				d.put(codex, "[mcp_servers.s] # kept\ncommand = 'SELF'\nargs = ['plain', '--api-key="+staged+"']\nenv.API_TOKEN = '<TOKEN>'\n")
				before := d.launches()
				d.run(strings.Fields(c.prepare)...)
				rewind, retry := d.snapshot(), false
				s.atEachStep(t, f, func() {
					rewind()
					must(t, s.run(d.command("daemon", "start")))
				}, func() error { return commandChange(line).do(d.world, s) }, func(int, error) {
					d.worksAs(before)
					if retry = !retry; retry && c.again != "" { // otherwise, straight to an undo
						d.run(strings.Fields(c.again)...)
						d.inNoFile(d.token)
						d.inNoFile(staged)
						d.sameText(d.server("s").Protection, c.leaves)
						d.worksAs(before)
						if c.leaves == "fenced" {
							d.contains(d.run("status"), "Nothing needs you")
						}
					}
					d.run(strings.Fields(undo)...)
					d.asWritten()
					d.run("log", "verify")
				})
			})
		}
	}
}
