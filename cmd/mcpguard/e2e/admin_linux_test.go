package e2e

import (
	"os"
	"os/exec"
	"testing"
)

// governed starts the daemon in a mount namespace whose /etc is a folder of the test's, and returns the policy's path.
func (w *world) governed() string {
	must(w.T, os.MkdirAll(w.user+"/etc/mcpguard", 0o700))
	args := []string{"--mount", "sh", "-c", `mount --bind "$HOME/etc" /etc && exec "$0" daemon start`, w.binary}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-root-user"}, args...)
	}
	start := exec.Command("unshare", args...)
	start.Env = w.command().Env
	if out, err := start.CombinedOutput(); err != nil {
		w.Skipf("no mount namespace: %v: %s", err, out)
	}
	return w.user + "/etc/mcpguard/policy.toml"
}

func TestTheAdministratorsPolicyBindsTheUser(t *testing.T) {
	w := newWorld(t, unjoined, "loop = 0", "rules = []")
	path := w.governed()
	set := func(text string) { must(t, os.WriteFile(path, []byte(text), 0o600)) }
	set(onlyBranch("dev"))
	e, s := w.open("merge", "t")
	w.contains(e.cannotMerge("main"), "/etc/mcpguard/policy.toml")
	e.merges(s, "dev")

	self, _ := os.Executable()
	for _, c := range [][3]string{
		{"deny_servers = ['e2e.test']", "revoked", "deny_servers"},
		{"allow_servers = ['@acme/*']", "revoked", "allow_servers"},
		{"require = 'fenced'", "unavailable", "mcpguard harden s"},
		{"\nrequire = ", "unavailable", "policy.toml:2: "},
	} {
		set(c[0])
		e.send(merge(3, "dev"))
		w.contains(e.refusal(3, c[1]), c[2])
	}
	set("allow_servers = ['" + self + " puppet *']")
	must(t, os.Chmod(path, 0o666)) //nolint:gosec // that is the fault
	e.send(merge(4, "dev"))
	w.contains(e.refusal(4, "unavailable"), "must belong to root")
	must(t, os.Chmod(path, 0o600))
	e.send(merge(5, "main"))
	w.resumed("merge", "t").expect(merge(5, "main"))
}
