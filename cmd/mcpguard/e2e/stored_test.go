//go:build unix

package e2e

import (
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"testing"
	"time"
)

func TestAddKeepsSecretsOutOfTheConfig(t *testing.T) {
	d := newDesk(t)
	self, _ := os.Executable()
	taken := d.setSecret("s-api-key")
	args := []string{"puppet", d.puppets.Addr().String(), "--api-key", d.token, "$${x}${cwd}"}
	d.contains(
		d.run(
			append(
				[]string{"add", "s", "--env", "DB=postgres://app:" + d.password + "@h/${env:HOME}", "--", self},
				args...)...),
		"s-api-key-2",
		"s-password",
	)
	_, s := d.open()
	if !slices.Equal(s.Args, []string{"--api-key", d.token, "${x}" + d.user}) ||
		s.getenv("DB") != "postgres://app:"+d.password+"@h/"+d.user {
		t.Errorf("the server got %q and %q", s.Args, s.getenv("DB"))
	}
	if held, _ := d.keystore().Get(t.Context(), "s-api-key"); held != taken {
		t.Error("another secret was overwritten")
	}

	f := d.newFarSide()
	f.Start()
	d.run("remove", "s")
	d.run("add", "s", "--url", f.URL+"/mcp?token="+d.password+"%2B", "--header", "Authorization: Bearer "+d.token)
	d.connect().send(initialize)
	if h := f.post("initialize").
		has("Authorization", "Bearer "+d.token); h.r.URL.RawQuery != "token="+d.password+"%2B" {
		t.Errorf("the query became %s", h.r.URL.RawQuery)
	}
	d.inNoFile(d.token)
	d.inNoFile(d.password)

	refused := "pw" + rand.Text()
	d.contains(d.fails("add", "s", "--", self, "--password", refused), "exists already")
	d.inNoItem(refused)
}

func TestASecretThatNothingUsesIsSaidToBeSo(t *testing.T) {
	w := newWorld(t, `env = { A = "${secret:github-personal-access-token}", B = "${secret:gitlab}" }`)
	w.contains(w.store("github", rand.Text()), "No server uses it", "mcpguard secret set github-personal-access-token")
	w.contains(w.store("gitlba", rand.Text()), "No server uses it", "mcpguard secret set gitlab")
	if out := w.store("gitlab", rand.Text()); strings.Contains(out, "No server") {
		t.Error(out)
	}
}

func TestASecretWhoseLimitsAreLostIsGivenToNoServer(t *testing.T) {
	w := newWorld(t, usesTok, `stage = "dev"`)
	w.setTok(rand.Text(), "--stage", "prod")
	must(t, os.Remove(w.home+"/keystore/file-index.json"))
	w.doesNotStart("limits are unknown", "mcpguard secret set tok")
	w.setSecret("other") // which makes a new index
	w.doesNotStart("limits are unknown")
	w.contains(w.run("secret", "list"), "unfinished")
	w.startsWith(w.setSecret("tok"))
}

func TestALostValueIsNotListedAsStored(t *testing.T) {
	w := newWorld(t, usesTok)
	w.setSecret("tok")
	w.contains(w.run("secret", "list", "--json"), `"source": "file"`)
	must(t, os.Remove(w.home+"/keystore/secrets.age"))
	w.contains(w.run("secret", "list", "--json"), `"source": "missing"`)
}

func TestTokensOutliveAConfigLinkThatDangles(t *testing.T) {
	w := newWorld(t)
	target := w.user + "/dotfiles.toml"
	must(t, os.Rename(w.home+"/config.toml", target))
	must(t, os.Symlink(target, w.home+"/config.toml"))
	c := w.newToken("--ttl", "7d")
	if left := time.Until(c.Expires); left < 167*time.Hour || left > 168*time.Hour {
		t.Errorf("7d came to %v", left)
	}
	must(t, os.Rename(target, target+".away"))
	out, _ := w.command("status").CombinedOutput() // which has the daemon read the config
	w.contains(string(out), "is a link to a file that is not there")
	must(t, os.Rename(target+".away", target))
	w.contains(w.run("token", "list"), c.ID)
	c.greet("t")
}
