package demo

import (
	"strings"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
)

// scenes play in this order, in one session. The audit log comes last, to account for the others.
var scenes = []struct {
	title string
	play  func(*stage)
}{
	{"A listed tool works as usual", listedTool},
	{"A secret reaches the server, and comes back masked", maskedSecret},
	{"A key in a file is masked, and the mask cannot be written over it", maskedFile},
	{"A tool that the server has, but did not list, is refused", unlistedTool},
	{"A tool added later is withheld until the user approves it", addedTool},
	{"A revoked tool is refused at once, whatever the client has cached", revokedTool},
	{"The server crashes in mid-call, the session goes on, and a blind retry does not run", crash},
	{"The HTTP port opens for a token, and for no web page", webDoor},
	{"A remote server's credential follows no redirect", redirect},
	{"`setup` takes a token out of an editor's config, and `--undo` puts it back", setupAndUndo},
	{"Every call is in the audit log", auditLog},
}

func listedTool(s *stage) {
	s.list()
	s.passes("greet", args{"name": "world"})
	s.received("greet", 1)
}

func maskedSecret(s *stage) {
	text := s.passes("show_token", args{})
	s.check(text == mask.Placeholder(secretName), "the server has the real value, and its answer shows only a mask")
	s.refusedWith("greet", args{"name": s.secret}, refusal.Secret)
	s.received("greet", 1)
	holding, searched := s.search(s.secret)
	s.check(holding == 0 && searched > 0, "the value is in none of the %d files: config, keystore, log, state", searched)
}

func maskedFile(s *stage) {
	s.refusedWith("write_file", args{"text": s.passes("read_file", args{})}, refusal.Placeholder)
	s.received("write_file", 0)
}

func unlistedTool(s *stage) {
	s.refused(hiddenTool, refusal.Unlisted)
	s.received(hiddenTool, 0)
}

func addedTool(s *stage) {
	s.passes("add_tool", args{})
	s.refused("new_tool", refusal.Unlisted)
	s.received("new_tool", 0)
	s.list()
	s.refused("new_tool", refusal.Changed)
	s.received("new_tool", 0)
	s.user("approve", serverName, "--yes")
	s.list()
	s.passes("new_tool", args{})
	s.received("new_tool", 1)
}

func revokedTool(s *stage) {
	s.user("revoke", serverName, "new_tool")
	s.refused("new_tool", refusal.Revoked)
	s.received("new_tool", 1)
}

// user runs a command as the user would.
func (s *stage) user(words ...string) {
	s.show(s.style.Dim, "user", "mcpguard "+strings.Join(words, " "))
	_, err := s.run("", words...)
	s.must(err)
}

func crash(s *stage) {
	s.refused("crash", refusal.OutcomeUnknown)
	s.passes("greet", args{"name": "again"})
	s.refused("crash", refusal.OutcomeUnknown)
	s.received("crash", 1)
}

func auditLog(s *stage) {
	sent, err := s.run("", "log", "--json", "--outcome", "sent")
	s.must(err)
	arrived := len(s.arrivals())
	s.check(strings.Count(sent, "\n") == arrived, "the log has each of the %d calls that reached the server", arrived)
	_, err = s.run("", "log", "verify")
	s.check(s.must(err), "`mcpguard log verify` finds the hash chain whole")
}
