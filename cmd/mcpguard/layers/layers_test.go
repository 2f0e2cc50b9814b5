// Package layers holds the imports to the layers in docs/architecture.md.
package layers

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/mcpguard/mcpguard/"

// imports maps each package of the module to what it imports on any system, tests aside. The module's
// own packages go by their folder. It reads the files itself so that `go test` does not cache a stale pass.
func imports(t *testing.T) map[string][]string {
	root, graph := os.DirFS("../../.."), map[string][]string{}
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (entry.Name()[0] == '.' || entry.Name() == "testdata"):
			return fs.SkipDir
		case path.Ext(name) != ".go" || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path.Join("../../..", name), nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		if graph[path.Dir(name)] == nil {
			graph[path.Dir(name)] = []string{}
		}
		for _, spec := range file.Imports {
			graph[path.Dir(name)] = append(graph[path.Dir(name)], strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return graph
}

func under(pkg string, folders ...string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return strings.HasPrefix(pkg+"/", folder+"/") })
}

// floors are from the top down. A package imports only from its own floor and those below.
var floors = [][]string{
	{"scripts", "internal/testkit"},
	{"cmd"},
	{"daemon"},
	{"internal/vault", "internal/team"},
	{"internal/confine"},
	{"internal/policy"},
	{"internal/home"},
	{"mcp", "auth", "keystore", "internal/wire"},
	{"internal/sys"},
}

// floor is -1 for a package that is on none.
func floor(pkg string) int {
	return slices.IndexFunc(floors, func(folders []string) bool { return under(pkg, folders...) })
}

// walk visits each import of the roots, and of the module's packages that they lead to.
func walk(t *testing.T, graph map[string][]string, roots []string, visit func(pkg, imported string)) {
	for i := 0; i < len(roots); i++ {
		if graph[roots[i]] == nil {
			t.Errorf("there is no package %s", roots[i])
		}
		for _, imported := range graph[roots[i]] {
			visit(roots[i], imported)
			if graph[imported] != nil && !slices.Contains(roots, imported) {
				roots = append(roots, imported)
			}
		}
	}
}

func TestImportsPointDown(t *testing.T) {
	graph := imports(t)
	for pkg, list := range graph {
		if floor(pkg) < 0 {
			t.Errorf("%s is on no floor", pkg)
		}
		for _, imported := range list {
			if _, ours := graph[imported]; ours && floor(imported) < floor(pkg) {
				t.Errorf("%s imports %s, which is above it", pkg, imported)
			}
		}
	}
}

func TestGuardsDoNoIO(t *testing.T) {
	// A new import is refused until someone has seen that it reaches nothing outside the process.
	pure := []string{
		"bytes", "cmp", "crypto/sha256", "errors", "fmt", "io", "iter", "maps", "math", "net/url", "regexp",
		"slices", "sort", "strconv", "strings", "sync", "sync/atomic", "time", "github.com/go-json-experiment/json/jsontext",
		"crypto/hmac", "crypto/rand", "math/bits", "net/netip",
		"path/filepath", // for its text functions; the rules get their links followed through World.Resolve
	}
	graph := imports(t)
	walk(t, graph, []string{"daemon/internal/guard"}, func(pkg, imported string) {
		if graph[imported] == nil && !slices.Contains(pure, imported) && !under(imported, "encoding", "unicode") {
			t.Errorf("the guards reach %s through %s, and it is not known to be free of I/O", imported, pkg)
		}
	})
}

// An SDK's structs drop unknown fields and round big numbers, and the schema library that it brings spends
// milliseconds at every start, so before every tool that an agent runs.
func TestNoSDKInTheBinary(t *testing.T) {
	walk(t, imports(t), []string{"cmd/mcpguard"}, func(pkg, imported string) {
		if under(imported, "github.com/mark3labs/mcp-go", "github.com/santhosh-tekuri") {
			t.Errorf("%s imports %s", pkg, imported)
		}
	})
}
