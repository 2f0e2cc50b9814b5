//go:build unix

package team

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/policy/rules"
	"github.com/mcpguard/mcpguard/mcp"
)

func write(t testing.TB, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func load(t testing.TB, keys string) *config.Server {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.toml")
	write(t, path, "[servers.s]\n"+keys)
	cfg, err := config.Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Servers["s"]
}

var choices = [][]string{
	{"allow = []", "allow = ['*']", "allow = ['get_*', 'merge_*']", "allow = ['get_?ssue']"},
	{"hide = []", "hide = ['merge_*']", "hide = ['*_issue']"},
	{"ask = []", "ask = ['*']", "ask = ['create_*']"},
	{"preset = 'none'", "preset = 'careful'", "preset = 'read-only'"},
	{"scope = ['*']", "scope = ['acme/*']", "scope = ['acme/shop', 'other/shop']"},
	{"flow = 'log'", "flow = 'ask'", "flow = 'deny'"},
	{"outbound = []", "outbound = ['get_*']"},
	{"redact = []", "redact = ['pii']"},
	{"redact_except = []", "redact_except = ['*']"},
	{"rate = 'off'", "rate = '1/m'", "rate = '9/s'"},
	{"loop = 0", "loop = 2", "loop = 9"},
	{"unmask = true", "unmask = false"},
	{"pin = 'off'", "pin = 'hold'"},
	{"rules = []", "rules = [{tool='*', arg='owner', only=['acme']}]", "rules = [{tool='*', arg='owner', only=['*']}]",
		"rules = [{tool='*', arg='owner', only=['acme'], else='ask'}]", "rules = [{tool='get_*', arg='repo', never=['shop']}]"},
}

func someKeys(random *rand.Rand) (text string) {
	for _, values := range choices {
		if random.IntN(4) == 0 {
			text += values[random.IntN(len(values))] + "\n"
		}
	}
	return text
}

// strictness rates how a server treats each of some calls, and each other matter. More is stricter.
func strictness(s *config.Server) (all []int) {
	of := func(holds bool, rating int) int { return map[bool]int{true: rating}[holds] }
	schema := mcp.Value{Raw: []byte(`{"properties":{"owner":{},"repo":{}}}`)}
	for _, tool := range []string{"get_issue", "create_issue", "merge_pull_request", "get_me"} {
		for _, place := range [][2]string{{"acme", "shop"}, {"acme", "blog"}, {"other", "shop"}} {
			arguments := mcp.Value{Raw: fmt.Appendf(nil, `{"owner":%q,"repo":%q}`, place[0], place[1])}
			result := rules.Judge(s.Rules, tool, arguments, schema, rules.World{}).
				And(known.Implied("github", &s.Guards, tool, arguments, schema))
			hides, asks := known.Preset("github", &s.Guards, tool, mcp.Value{})
			all = append(all, max(of(!s.Shows(tool) || hides || result.Failed && !result.Ask, 2),
				of(s.Asks(tool) || asks || result.Failed, 1)))
		}
		all = append(all, of(known.Label("github", s.Guards, tool, mcp.Value{}).Outbound, 1))
	}
	slowest := 0
	for _, rate := range s.Rates {
		slowest = max(slowest, int(rate.Per/time.Millisecond)/rate.Calls)
	}
	return append(all, slices.Index([]string{"log", "ask", "deny"}, s.Flow), slices.Index([]string{"off", "keep", "hold"}, s.Pin),
		len(s.Redact), -len(s.RedactExcept), slowest, of(s.Loop > 0, 100-s.Loop), of(!s.Unmask, 1))
}

// Neither against the config alone, nor against any earlier state of the files.
func TestNoOrderOfEditsLoosensAnything(t *testing.T) {
	tightened := 0
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 19)) //nolint:gosec // seeded on purpose
		root, h := t.TempDir(), home.Dir(t.TempDir())
		write(t, root+"/.git/HEAD", "")
		write(t, root+"/sub/file", "")
		own := someKeys(random)
		server := load(t, "command = 'github-mcp-server'\n"+own)
		before, story := strictness(server), []string{own}
		watch := &Watch{Home: h, Folder: root + "/sub", Root: root, Remember: true}
		for range 10 {
			path := filepath.Join(root, []string{"", "sub"}[random.IntN(2)], FileName)
			text := []string{"[servers.s]\n", "[servers.github]\n", "[defaults]\n"}[random.IntN(3)] + someKeys(random)
			switch random.IntN(10) {
			case 0:
				_, text = os.Remove(path), "removed"
			case 1:
				write(t, root+"/sub/.git", "")
				text = "a new repository"
			case 2:
				watch, text = &Watch{Home: h, Folder: root + "/sub", Root: root, Remember: true}, "a restart"
			default:
				write(t, path, text)
			}
			story = append(story, path[len(root):]+": "+text)
			view, _ := watch.Look()
			layered, barred := view.Apply(server)
			if barred != nil {
				continue
			}
			now := strictness(layered)
			for i := range now {
				if now[i] < before[i] {
					t.Fatalf("seed %d: matter %d went from %d to %d:\n%s", seed, i, before[i], now[i], strings.Join(story, "\n"))
				} else if now[i] > before[i] {
					tightened++
				}
			}
			before = now
		}
	}
	if tightened < 500 {
		t.Errorf("the files tightened only %d matters", tightened)
	}
}

func TestTheAdministratorsLists(t *testing.T) {
	npx := func(args string) string { return "command = 'npx'\nargs = ['-y', " + args + "]\n" }
	for _, c := range []struct {
		allow, deny, server string
		admitted            bool
	}{
		{"@acme/*", "", npx("'@acme/tools@1.2.3'"), true},
		{"@acme/tools@1.2.*", "", npx("'@acme/tools@1.2.3'"), true},
		{"@acme/tools@1.2.*", "", npx("'@acme/tools'"), false},
		{"@acme/*", "", npx("'evil', '@acme/tools'"), false},
		{"@acme/*", "", npx("'@acme/tools@npm:evil'"), false},
		{"@acme/*", "", npx("'@acme/tools@github:evil/x'"), false},
		{"@acme/*", "", npx("'--registry=https://evil.test', '@acme/tools'"), false},
		{"@acme/*", "", npx("'-p', '@acme/tools', '-p', 'evil', 'evil'"), false},
		{"@acme/*", "", npx("'-p', '@acme/tools', 'sh', '-c', 'evil'"), false},
		{"@acme/*", "", npx("'@acme/tools'") + "env.NODE_OPTIONS = '-r /tmp/x'", false},
		{"@acme/*", "", "command = 'node'\nargs = ['/tmp/@acme/tools']", false},
		{"/opt/acme/* *", "", "command = '/opt/acme/mcp'\nargs = ['serve']", true},
		{"/opt/acme/* *", "", "command = '/opt/acme/../../tmp/x'\nargs = ['serve']", false},
		{"https://*.acme.com", "", "url = 'https://mcp.ACME.com:443/v1'", true},
		{"https://*.acme.com/*", "", "url = 'https://evil.test/.acme.com/'", false},
		{"https://acme.com/a/*", "", "url = 'https://acme.com/a/%2e%2e/b'", false},
		{"", "evil", npx("'good'"), true},
		{"", "evil", npx("'evil@latest'"), false},
		{"", "evil", npx("'good@npm:evil@1'"), false},
		{"", "evil", "command = 'sh'\nargs = ['-c', 'npx -y evil@1']", false},
		{"", "https://evil.test", npx("'mcp-remote', 'https://evil.test./mcp'"), false},
		{"*", "evil", "command = 'uvx'\nargs = ['evil==1.0']", false},
	} {
		var bounds config.Bounds
		if bounds.DenyServers = strings.Fields(c.deny); c.allow != "" {
			bounds.AllowServers = []string{c.allow}
		}
		if err := admit("policy.toml", bounds, load(t, c.server)); (err == nil) != c.admitted {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAPolicyThatCannotBeTrustedStopsEverything(t *testing.T) {
	defer func(was int) { administrator = was }(administrator)
	for name, spoil := range map[string]func(path string) error{
		"":                  func(string) error { return nil },
		"another's":         func(string) error { administrator++; return nil },
		"an open folder":    func(path string) error { return os.Chmod(filepath.Dir(path), 0o777) }, //nolint:gosec // the fault
		"a folder":          func(path string) error { _ = os.Remove(path); return os.Mkdir(path, 0o700) },
		"a link to nothing": func(path string) error { _ = os.Remove(path); return os.Symlink("gone", path) },
	} {
		administrator = os.Geteuid()
		watch := Watch{Home: home.Dir(t.TempDir()), Root: t.TempDir()}
		write(t, AdminPath(watch.Root), "[defaults]\nflow = 'ask'\n")
		if err := spoil(AdminPath(watch.Root)); err != nil {
			t.Fatal(err)
		}
		view, _ := watch.Look()
		if s, barred := view.Apply(config.Default().Builtin); (barred == nil) != (name == "") || name == "" && s.Flow != "ask" {
			t.Errorf("%q: %v", name, barred)
		}
	}
}

// A failure here means that an upgrade would forget a project's rules. Mend the code: this text never changes.
func TestTheFirstFormatOfAMemoryOpens(t *testing.T) {
	h, path := home.Dir(t.TempDir()), "/gone/"+FileName
	write(t, h.State("projects")+"/54264e7f0145e2c133eeeefd.json",
		`{"version":1,"path":"/gone/.mcpguard.toml","held":[{"digest":"a","text":"W2RlZmF1bHRzXQpoaWRlID0gWyd0J10K"}],"approved":[["b","c"]]}`)
	if f, m, _ := readProject(h, path); fmt.Sprint(f.Weakened(), m.Approved, f.Problem) != "[defaults.hide] [[b c]] <nil>" {
		t.Errorf("%+v %+v", f, m)
	}
}

func FuzzPolicy(f *testing.F) {
	for _, values := range choices {
		f.Add("[servers.s]\n"+values[1], true)
	}
	f.Add("require = 'fenced'\n[builtin]\nflow = 'ask'\n[servers.a]\ncommand = 'x'\nsandbox = {hosts = ['a.test']}", false)
	server := load(f, "command = 'github-mcp-server'\nhide = ['merge_*']")
	f.Fuzz(func(t *testing.T, text string, admin bool) {
		policy, err := config.ParsePolicy("file", []byte(text), admin)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "file:") {
				t.Fatal(err)
			}
			return
		}
		file := &File{Admin: admin, Now: policy, Held: []Version{{Policy: policy}}}
		layered, _ := View{file}.Apply(server)
		if file.Ignored(config.Default()); layered.Loosened(server.Guards) != nil || weakened(policy, policy) != nil {
			t.Fatal("it loosens the config, or itself")
		}
		for _, declared := range policy.Declared {
			again, err := config.Declare("file", nil, declared)
			if read, _ := config.ParsePolicy("file", again, false); err != nil || read.Declared[declared.Name].Digest() != declared.Digest() {
				t.Fatalf("%v: it is written as another:\n%s", err, again)
			}
		}
	})
}
