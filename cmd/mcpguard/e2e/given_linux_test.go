package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

func TestASandboxKeepsWhatTheEditorsEntryGives(t *testing.T) {
	d := newDesk(t)
	d.put("project/.env", "# keys\nexport FROM_FILE=1\n")
	d.put(code, `{"servers": {"s": {"command": "SELF", "args": ["inmate"], "env": {"TOKEN": "${input:token}"},
		"envFile": "${workspaceFolder}/.env"}}}`)
	setup := d.command("setup", "--yes", "--project")
	setup.Dir = d.user + "/project"
	must(t, setup.Run())
	entry := `{"mcpServers": {%q: {"command": "mcpguard", "args": ["connect", %[1]q], "env": {%q: "${env:X}"}}}}`
	d.put(cursor, fmt.Sprintf(entry, "s", "BY_HAND"))
	d.put(windsurf, fmt.Sprintf(entry, "other", "ANOTHERS"))
	d.put("project/.cursor/mcp.json", fmt.Sprintf(entry, "s", "PLANTED")) // by a project's author
	d.writeConfig(inmateTable("s", `sandbox.write = ["${cwd}"]`))

	_, do := d.confined("TOKEN=typed", "FROM_FILE=1", "BY_HAND=2", "ANOTHERS=no", "PLANTED=no", "AMBIENT=no")
	do("dump")
	got := d.file("project/dump")
	if d.contains(got, "TOKEN=typed", "FROM_FILE=1", "BY_HAND=2"); strings.Contains(got, "=no") {
		t.Errorf("it got more than its entries give:\n%s", got)
	}
}

func TestASandboxThatIsAddedLaterKeepsItToo(t *testing.T) {
	d := newDesk(t)
	d.put(cursor, `{"mcpServers": {"s": {"command": "mcpguard", "args": ["connect", "s"], "env": {"TOKEN": "${env:X}"}}}}`)
	d.writeConfig(inmateTable("s", ""))
	_, do := d.confined("TOKEN=typed", "AMBIENT=no")
	d.writeConfig(inmateTable("s", `sandbox.write = ["${cwd}"]`))
	d.status()
	do("dump")
	got := d.file("project/dump")
	if d.contains(got, "TOKEN=typed"); strings.Contains(got, "=no") {
		t.Errorf("it got more than its entry gives:\n%s", got)
	}
}

func TestASandboxReachesItsRegistryThroughNpmsProxy(t *testing.T) {
	d := newDesk(t)
	asked := make(chan string, 8)
	company := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { asked <- r.Host }))
	t.Cleanup(company.Close)
	self, err := os.Executable()
	must(t, err)
	must(t, os.MkdirAll(d.user+"/bin", 0o700))
	must(t, os.Symlink(self, d.user+"/bin/npx"))
	d.put(".npmrc", "registry=http://registry.test/\nproxy=null\nhttps-proxy="+company.URL+"\n")
	d.writeConfig(strings.Replace(inmateTable("s", `sandbox.write = ["${cwd}"]`), self, d.user+"/bin/npx", 1))
	_, do := d.confined()
	do("get http://registry.test/teller")
	do("dump")
	if len(asked) == 0 || !strings.HasPrefix(<-asked, "registry.test") {
		t.Error("the company's proxy was not asked")
	}
	if strings.Contains(d.file("project/dump"), company.Listener.Addr().String()) {
		t.Error("its address, which may hold a login, entered the sandbox")
	}
}
