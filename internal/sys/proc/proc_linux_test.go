package proc

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// stubborn prints its pid once it ignores SIGTERM.
const stubborn = `sh -c 'trap "" TERM; echo $$; exec sleep 60'`

func startTree(t *testing.T, script string) (*Tree, Identity) {
	t.Helper()
	cmd := Command(t.Context(), "/bin/sh", "-c", script)
	out, _ := cmd.StdoutPipe()
	tree, err := StartTree(cmd, Heritage{Umask: 0o022})
	if err != nil {
		t.Fatal(err)
	}
	var pid int
	if _, err := fmt.Fscan(bufio.NewReader(out), &pid); err != nil {
		t.Fatal(err)
	}
	p, _ := inspect(pid)
	handle, _ := os.FindProcess(pid)
	t.Cleanup(func() { _, _ = handle.Kill(), cmd.Wait() })
	return tree, p.Identity
}

func alive(id Identity) bool {
	p, ok := inspect(id.PID)
	return ok && p.Identity == id && !p.zombie
}

func TestEndTakesTheTreeAndNoMore(t *testing.T) {
	_, unrelated := startTree(t, "exec "+stubborn)
	for name, script := range map[string]string{
		"grandchild": stubborn + " & wait",
		"daemonised": "(env -i setsid " + stubborn + " &) & exit",
	} {
		for _, saved := range []bool{false, true} {
			tree, last := startTree(t, script)
			if saved {
				text, _ := json.Marshal(tree)
				if tree = new(Tree); json.Unmarshal(text, tree) != nil {
					t.Fatalf("cannot restore %s", text)
				}
			}
			var asked bool
			tree.End(func() { asked = alive(last) }, 10*time.Millisecond)
			if !asked || alive(last) || !alive(unrelated) {
				t.Errorf("%s, saved %v: asked first %v, alive %v, unrelated alive %v", name, saved, asked, alive(last), alive(unrelated))
			}
		}
	}
}

func TestTreeWithoutAMark(t *testing.T) {
	started, _ := startTree(t, "exec "+stubborn)
	reused := Identity{started.Root.PID, started.Root.Started - 1}
	for root, want := range map[Identity]int{started.Root: 1, reused: 0, {}: 0} {
		if got := (&Tree{Root: root}).members(); len(got) != want {
			t.Errorf("root %v has the members %v", root, got)
		}
	}
}

func TestAgentSkipsShells(t *testing.T) {
	if os.Getenv("PRINT_AGENT") != "" {
		fmt.Println(Agent())
		return
	}
	cmd := exec.Command("/bin/sh", "-c", `sh -c '"$0" -test.run=TestAgentSkipsShells; :' "$0"; :`, os.Args[0])
	cmd.Env = []string{"PRINT_AGENT=1", "PATH=" + defaultPath}
	self, _ := inspect(os.Getpid())
	if out, err := cmd.Output(); err != nil || !strings.HasPrefix(string(out), fmt.Sprintf("%s-%d-", self.name, self.PID)) {
		t.Errorf("%s, %v", out, err)
	}
}

func TestLookPath(t *testing.T) {
	dir := t.TempDir()
	for name, mode := range map[string]os.FileMode{"plain/tool": 0o600, "bin/tool": 0o700, "folder/tool/x": 0o700} {
		path := filepath.Join(dir, name)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, nil, mode) != nil {
			t.Fatal("cannot create", path)
		}
	}
	for _, c := range []struct{ name, search, problem string }{
		{"tool", "plain:folder:" + dir + "/bin", ""},
		{"tool", "bin", ""},
		{"./bin/tool", "plain", ""},
		{"sh", "plain:bin", "PATH (plain:bin)"},
		{"plain/tool", "bin", "not executable"},
	} {
		got, err := LookPath(c.name, dir, []string{"PATH=/bin", "PATH=" + c.search})
		if (got == dir+"/bin/tool") != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%+v: %q, %v", c, got, err)
		}
	}
}
