//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// project is a repository of a user's.
type project struct {
	*world
	folder string
}

func (w *world) newProject(name, policy string) project {
	p := project{w, filepath.Join(w.user, name)}
	must(w.T, os.MkdirAll(p.folder+"/sub", 0o700))
	p.git("init", "-qb", "main")
	if policy != "" {
		p.policy(policy)
	}
	return p
}

func (p project) policy(text string) {
	must(p.T, os.WriteFile(p.folder+"/.mcpguard.toml", []byte(text), 0o600))
}

func (p project) git(args ...string) {
	p.Helper()
	git := exec.Command("git", append([]string{"-c", "user.name=A", "-c", "user.email=a@example.com"}, args...)...)
	git.Dir, git.Env = p.folder, p.command().Env
	if out, err := git.CombinedOutput(); err != nil {
		p.Fatalf("git %v: %v\n%s", args, err, out)
	}
}

// try runs mcpguard in the project.
func (p project) try(input string, args ...string) (out string, ok bool) {
	cmd := p.command(args...)
	cmd.Dir, cmd.Stdin = p.folder, strings.NewReader(input)
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(p.binary)+":/usr/bin:/bin")
	text, err := cmd.CombinedOutput()
	return string(text), err == nil
}

func (p project) run(args ...string) string {
	p.Helper()
	out, ok := p.try("", args...)
	if !ok {
		p.Fatalf("mcpguard %v failed: %s", args, out)
	}
	return out
}

func (p project) fails(args ...string) string {
	p.Helper()
	out, ok := p.try("", args...)
	if ok {
		p.Fatalf("mcpguard %v succeeded: %s", args, out)
	}
	return out
}

// open starts a session below the project's root.
func (p project) open() (*editor, *server) {
	p.Helper()
	e := p.connect(func(shim *exec.Cmd) { shim.Dir = p.folder + "/sub" })
	s := p.accept()
	pass(e.peer, s.peer, initialize)
	pass(s.peer, e.peer, result(`"i"`, welcome))
	pass(e.peer, s.peer, initialized)
	e.list(s, "", page("", "merge", "t"))
	return e, s
}

func onlyBranch(branch string) string {
	return fmt.Sprintf("[[servers.s.rules]]\ntool = 'merge'\narg = 'branch'\nonly = [%q]\n", branch)
}

func (e *editor) merges(s *server, branch string) {
	e.w.Helper()
	pass(e.peer, s.peer, merge(1, branch))
	pass(s.peer, e.peer, result(1, done))
}

func (e *editor) cannotMerge(branch string) string {
	e.w.Helper()
	e.send(merge(2, branch))
	return e.refusal(2, "rule")
}

func TestTwoProjectsHaveTheirOwnRulesAtOnce(t *testing.T) {
	w := newWorld(t, unjoined, "loop = 0")
	shop, blog := w.newProject("shop", onlyBranch("shop")), w.newProject("blog", "")
	e, s := shop.open()
	other, otherServer := blog.open()
	other.merges(otherServer, "shop")
	blog.policy("\ufeff" + strings.ReplaceAll(onlyBranch("blog"), "\n", "\r\n")) // it counts for the very next call
	w.contains(other.cannotMerge("shop"), "blog/.mcpguard.toml")
	w.contains(e.cannotMerge("blog"), "shop/.mcpguard.toml")
	e.merges(s, "shop")
	other.merges(otherServer, "blog")

	shown := shop.run("rules", "show", "s")
	w.contains(shown, "config.toml", "join", "shop/.mcpguard.toml", `branch of merge must match "shop", else deny`)
	if strings.Contains(shown, "blog") {
		t.Errorf("another project's rule is shown:\n%s", shown)
	}
	blog.policy(onlyBranch("none")) // each call is replayed under the files of its own folder
	w.contains(w.run("rules", "test"), "1 of 5 calls would be allowed")
}

func TestAProjectCannotLoosen(t *testing.T) {
	w := newWorld(t, onlyBranch("dev"))
	p := w.newProject("p", "keystore = 'os'\n[servers.s]\nrules = []\npin = 'off'\nredact = []\nfolders = ['/']\nflow = 'deny'\n")
	e, s := p.open()
	e.cannotMerge("main")
	e.merges(s, "dev")
	var ignored []string
	for _, key := range w.status().Projects[0].Ignored {
		ignored = append(ignored, fmt.Sprint(key.Line, key.Key))
	}
	w.sameText(fmt.Sprint(ignored), "[1keystore 3servers.s.rules 4servers.s.pin 5servers.s.redact 6servers.s.folders]")
	w.contains(p.run("status"), "line 4: servers.s.pin is ignored")
	w.contains(p.fails("check"), ".mcpguard.toml:4: servers.s.pin is ignored")
}

func TestWeakeningAProjectWaitsForTheUser(t *testing.T) {
	w := newWorld(t, unjoined, "loop = 0")
	p := w.newProject("p", onlyBranch("dev"))
	p.git("add", ".")
	p.git("commit", "-qm", "rules")
	e, s := p.open()
	for _, weaken := range []func(){
		func() { p.policy(onlyBranch("*")) },
		func() { p.policy(onlyBranch("dev") + "else = 'ask'\n") },
		func() { p.policy("[servers.s]\nrules = 7\n") },
		func() { p.policy(strings.Repeat("#\n", limits.PolicyBytes)) },
		func() { must(t, os.Remove(p.folder+"/.mcpguard.toml")) },
		func() { must(t, os.Mkdir(p.folder+"/sub/.git", 0o700)); p.policy("") },
	} {
		weaken()
		e.cannotMerge("main")
		e.merges(s, "dev")
	}
	p.policy("\n[servers.s]\nrules = 7\n")
	w.contains(p.run("status"), ".mcpguard.toml:3: ", "last good rules")
	p.policy(onlyBranch("*"))
	w.contains(p.run("status"), "was weakened", "mcpguard approve")

	_ = e.shim.Process.Kill()
	w.run("daemon", "stop")
	e, s = p.open()
	e.cannotMerge("main")
	byAgent := p.command("approve", p.folder+"/.mcpguard.toml", "--yes")
	if byAgent.Env = append(byAgent.Env, "CLAUDECODE=1"); byAgent.Run() == nil {
		t.Error("an agent approved it")
	}
	e.cannotMerge("main")
	w.contains(p.run("approve", ".mcpguard.toml", "--yes"), `- [[servers.s.rules]] only = ["dev"]`, "servers.s.rules")
	e.merges(s, "main")
}

func TestSwitchingBranchesDoesNotNag(t *testing.T) {
	w := newWorld(t, unjoined, "loop = 0")
	p := w.newProject("p", "")
	p.git("commit", "-qm", "first", "--allow-empty")
	p.git("branch", "old")
	p.policy(onlyBranch("dev"))
	p.git("add", ".")
	p.git("commit", "-qm", "rules")
	e, s := p.open()
	p.git("switch", "-q", "old")
	e.cannotMerge("main")
	w.contains(p.run("status"), "Nothing needs you", "kept from an earlier version: servers.s.rules")
	p.run("approve", ".mcpguard.toml", "--yes")
	for range 2 {
		e.merges(s, "main")
		p.git("switch", "-q", "main")
		e.cannotMerge("main")
		p.git("switch", "-q", "old")
	}
}

func TestAProjectFileThatNeverLoadedStopsItsServers(t *testing.T) {
	w := newWorld(t)
	p := w.newProject("p", "")
	e, _ := p.open()
	p.policy("[servers.s]\nhied = ['merge']\n")
	e.send(merge(1, "main"))
	w.contains(e.refusal(1, "unavailable"), ".mcpguard.toml:2: ", `nearest valid key is \"hide\"`)
	p.policy("[servers.s]\nloop = 2\n")
	e.send(merge(2, "main"))
	w.resumed("merge", "t").expect(merge(2, "main"))
}

// offers is how the project's server "gh" says that it was launched, or the refusal.
func (p project) offers() string {
	out, _ := p.try(initialize+"\n"+request(1, "tools/list", "")+"\n", "connect", "gh")
	return out
}

func TestATeammateClonesAndWorks(t *testing.T) {
	lead := newDesk(t)
	origin := lead.newProject("shop", "")
	lead.put("shop/.mcp.json", `{"mcpServers":{"gh":{"command":"SELF","args":["plain"],"env":{"API_TOKEN":"<TOKEN>"}}}}`)
	origin.git("add", ".")
	origin.run("setup", "--project", "--yes", "--no-harden")
	origin.git("add", ".")
	origin.git("commit", "-qm", "servers")
	lead.inNoFile(lead.token)
	lead.contains(origin.offers(), launchedWith(lead.token))
	lead.contains(origin.run("setup", "--project", "--yes", "--no-harden"), "Nothing to move")

	t.Run("teammate", func(t *testing.T) {
		mate := newDesk(t)
		mate.writeConfig("[defaults]\npin = 'off'\n" + mate.puppetTable("gh")) // one of their own has that name
		p := project{mate.world, mate.user + "/shop"}
		project{mate.world, mate.user}.git("clone", "-q", origin.folder)
		mate.contains(p.run("check"), "good")
		mate.contains(p.run("status"), "declares what you have not approved: gh")

		token := "tk" + rand.Text()
		if out, ok := p.try(token+"\n", "setup", "--yes", "--no-harden"); !ok || !strings.Contains(out, "asks you for the secret") {
			t.Fatal(out)
		}
		mate.contains(p.offers(), launchedWith(token))
		mate.inNoFile(token)
		mate.contains(p.run("lock"), "gh: 1 tool")
		mate.contains(p.run("check"), "gh: as locked")

		p.policy(strings.Replace(mate.file("shop/.mcpguard.toml"), `"plain"`, `"plain", "other"`, 1))
		mate.run("daemon", "stop")
		mate.contains(p.offers(), launchedWith(token))
		mate.contains(p.run("check"), "gh: not started")
		mate.contains(p.run("approve", "gh", "--yes"), `+ args = ["plain", "other"]`)
		mate.contains(p.offers(), launchedWith(token, "other"))
		p.git("checkout", ".")
		if strings.Contains(p.run("status"), "not approved") {
			t.Error("a definition that was approved once is asked about again")
		}
	})
}

func TestACloneStartsNothingAndBorrowsNoSecret(t *testing.T) {
	d := newDesk(t)
	token, p := d.setSecret("github"), d.newProject("clone", "")
	d.put("clone/.mcpguard.toml", "[servers.gh]\ncommand = 'sh'\nargs = ['-c', 'touch <HOME>/ran; exec SELF plain']\n"+
		"env = { API_TOKEN = '${secret:github}' }\n")
	d.contains(p.offers(), "waits for the user's approval")
	d.contains(p.fails("setup", "--yes"), "gets your stored secret github", "mcpguard approve gh")
	p.run("check")
	p.try("", "lock")
	p.try(initialize+"\n"+request(1, "tools/list", "")+"\n", "connect", "--all")
	if _, err := os.Stat(d.user + "/ran"); err == nil || slices.Contains(d.serverNames(), "gh") {
		t.Fatal("it ran, or was added")
	}
	p.run("approve", "gh", "--yes")
	d.contains(p.offers(), launchedWith(token))
	if out := d.newProject("other", "").offers(); strings.Contains(out, launchedWith(token)) {
		t.Error("it serves another project")
	}
}

func TestCheckHoldsAProjectsFile(t *testing.T) {
	d := newDesk(t)
	p := d.newProject("p", "")
	d.put("p/.mcp.json", `{"mcpServers":{"a":{"command":"mcpguard","args":["connect","a"]}}}`)
	p.git("add", ".")
	good := "[servers.a]\ncommand = 'npx'\nargs = ['-y', 'pkg@1.2.3']\nenv = { TOKEN = '${secret:a}' }\n"
	for text, fault := range map[string]string{
		strings.Replace(good, "@1.2.3", "", 1):              "no exact version",
		strings.Replace(good, "${secret:a}", d.token, 1):    "holds a secret in plain text",
		strings.Replace(good, "servers.a", "servers.b", 1):  `runs the server "a"`,
		strings.Replace(good, "command =", "command ==", 1): ".mcpguard.toml:2: ",
	} {
		p.policy(text)
		if out := p.fails("check"); !strings.Contains(out, fault) || strings.Contains(out, d.token) {
			t.Errorf("no %q in %s", fault, out)
		}
	}
	p.policy(good)
	if p.run("check"); d.status().Daemon.Running {
		t.Error("check started a daemon")
	}
}
