//go:build interop && linux

package interoptest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const module = "github.com/mcpguard/mcpguard"

// toolPath has Go and git. It is read before TestMain replaces PATH.
var toolPath = os.Getenv("PATH")

// builder runs shell lines with Go and git, in the machine's home. $1 is the checkout.
func (m *machine) builder(lines string) {
	m.t.Helper()
	checkout, err := filepath.Abs("../..")
	must(m.t, err)
	goEnv := exec.Command("sh", "-c", "go env GOCACHE GOMODCACHE")
	goEnv.Env = append(os.Environ(), "PATH="+toolPath)
	out, err := goEnv.Output()
	must(m.t, err)
	buildCache, moduleCache, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")

	cmd := m.command(m.t.Context(), "sh", "-ec", lines, "sh", checkout) // a cold build can outlast patience
	// The real module cache is only read, as a proxy. The one that is written is in the machine's home.
	cmd.Env = append(cmd.Env, "PATH="+toolPath, "GOCACHE="+buildCache, "GOPROXY=file://"+moduleCache+"/cache/download",
		"GOPRIVATE="+module, "GOSUMDB=off", "GOTOOLCHAIN=local", "GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
		"GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file")
	if out, err := cmd.CombinedOutput(); err != nil {
		m.t.Fatalf("%v\n%s", err, out)
	}
	if _, err := os.Stat(filepath.Join(moduleCache, "cache", "download", module, "@v", "v0.98.0.zip")); err == nil {
		m.t.Error("the test's tag is in the real module cache")
	}
}

func (m *machine) expectDemo(program, version string) {
	m.t.Helper()
	if got, _ := m.run(program, "version"); got != "mcpguard "+version+"\n" {
		m.t.Errorf("the version is %q, want %s", got, version)
	}
	if got, _ := m.run(program, "demo"); !strings.Contains(got, "Every guard held") {
		m.t.Errorf("demo printed:\n%s", got)
	}
}

func TestInstall(t *testing.T) {
	m := newMachine(t)
	m.builder(`
		git init -q --bare "$HOME/origin"
		git config --global user.name test
		git config --global user.email test@example.com
		git config --global "url.file://$HOME/origin.insteadOf" https://` + module + `
		export GIT_DIR="$HOME/origin"
		git -C "$1" --work-tree=. add .
		git tag v0.98.0 "$(git commit-tree -m release "$(git write-tree)")"
		unset GIT_DIR
		go install ` + module + `/cmd/mcpguard@v0.98.0

		"$1/scripts/release" -targets linux/` + runtime.GOARCH + ` -out here v0.99.0
		git clone -q --branch v0.98.0 "$HOME/origin" "$HOME/a copy"
		TZ=Asia/Tokyo "$HOME/a copy/scripts/release" -targets linux/` + runtime.GOARCH + ` -out there v0.99.0
		(cd here && sha256sum --check checksums.txt)
		tar -xzf here/*.tar.gz --strip-components=1`)
	installed, unpacked := filepath.Join(m.home, "go", "bin", "mcpguard"), filepath.Join(m.project, "mcpguard")

	m.expectDemo(installed, "v0.98.0")
	m.expectDemo(unpacked, "v0.99.0")
	for _, name := range []string{"LICENSE", "README.md", "completions/mcpguard.bash", "completions/_mcpguard", "completions/mcpguard.fish", "completions/mcpguard.ps1"} {
		if !strings.Contains(m.read(filepath.Join(m.project, name)), "mcpguard") {
			t.Errorf("%s in the archive does not name mcpguard", name)
		}
	}
	if !strings.Contains(m.read(filepath.Join(m.project, "THIRD_PARTY_NOTICES.txt")), "== filippo.io/age v") {
		t.Error("the archive lacks the licence of a linked module")
	}
	if here, there := m.read(m.project+"/here/checksums.txt"), m.read(m.project+"/there/checksums.txt"); here != there {
		t.Errorf("two folders gave different archives:\n%s%s", here, there)
	}

	// With two versions at hand: a service that hands over, or finds a newer daemon, exits 0 and is not restarted.
	service := m.command(t.Context(), installed, "daemon", "run", "--service")
	m.start(service)
	waitFor(t, "the service's daemon", func() bool { return m.status().Daemon.PID == service.Process.Pid })
	m.run(unpacked, "daemon", "start")
	waitFor(t, "the handover", func() bool { return !process{service.Process.Pid}.running() })
	must(t, service.Wait())
	m.run(installed, "daemon", "run", "--service")
	if got, _ := m.run(installed, "daemon", "start"); !strings.Contains(got, "v0.99.0") {
		t.Errorf("after the handover: %s", got)
	}
}
