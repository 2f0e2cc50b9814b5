//go:build unix

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

func TestSuggestedRulesHoldTheServerToItsHabits(t *testing.T) {
	const mine = "# mine\n[[servers.s.rules]]\ntool = \"t\"\narg = \"branch\"\nnever = [\"main\"] # also mine\n"
	w := newWorld(t, unjoined, mine)
	project := filepath.Join(w.user, "shop")
	must(t, os.Mkdir(project, 0o700))
	e := w.connect(func(cmd *exec.Cmd) { cmd.Dir = project })
	s := w.accept()
	pass(e.peer, s.peer, initialize)
	pass(s.peer, e.peer, result(`"i"`, welcome))
	e.list(s, "", page("", "t"))
	work := func(id int, owner, folder, branch string) string {
		return call(id, "t", fmt.Sprintf(`"arguments":{"owner":%q,"path":"%s/%d","branch":%q}`, owner, folder, id, branch))
	}
	reaches := func(id int, owner, folder string) {
		pass(e.peer, s.peer, work(id, owner, folder, fmt.Sprint("b", id)))
		pass(s.peer, e.peer, result(id, saying("done")))
	}
	for id := range 10 {
		if id == 9 {
			w.contains(w.run("rules", "suggest", "--apply"), "too thin")
		}
		reaches(id, "acme", project)
		e.send(work(id, "evil", "/etc", "main"))
		e.refusal(id, "rule")
	}
	w.contains(w.run("log", "--folder", project, "--outcome", "refused"), "~/shop", `"branch" must not match "main"`)
	path := filepath.Join(w.home, "config.toml")
	before := w.read(path)
	w.contains(w.run("rules", "suggest", "s"), `only = ["acme"]`, `under = ["${cwd}"]`, "10 calls fit")
	if w.read(path) != before {
		t.Fatal("the config changed without --apply")
	}
	w.run("rules", "suggest", "--apply")
	w.contains(w.read(path), strings.TrimSpace(before))
	w.contains(w.run("rules", "suggest", "--apply"), "no argument that lacks a rule")
	w.status()

	for id, line := range []string{work(0, "evil", project, "b"), work(1, "acme", "/etc", "b")} {
		e.send(line)
		w.run("deny", w.ticket())
		e.refusal(id, "declined")
	}
	reaches(20, "acme", project) // the first that the server gets
	e.send(work(21, "other", project, "b"))
	w.run("approve", w.ticket(), "--yes")
	s.expect(work(21, "other", project, "b"))
}
