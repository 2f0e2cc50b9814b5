package results

import (
	"bytes"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/policy/outputschema"
	"github.com/mcpguard/mcpguard/mcp"
)

// final is false for an error, for a question to the user, and for a task that has only been accepted.
func final(answer *mcp.Message) bool { return answer.Result.Present() && answer.Finished() }

// textOf is the string of a text block or of an embedded text resource, and otherwise absent.
func textOf(block mcp.Value) mcp.Value {
	members := block.Object()
	if kind, _ := members.Get("type").Text(); kind == "resource" {
		members = members.Get("resource").Object()
	} else if kind != "text" {
		return mcp.Value{}
	}
	if text := members.Get("text"); text.Present() && text.Raw[0] == '"' {
		return text
	}
	return mcp.Value{}
}

// walker reads valid JSON once, and knows where it is.
type walker struct {
	*jsontext.Decoder
	raw  []byte
	path []string
}

func walk(raw []byte) walker {
	return walker{
		Decoder: jsontext.NewDecoder(bytes.NewBuffer(raw), jsontext.AllowInvalidUTF8(true),
			jsontext.AllowDuplicateNames(true)), raw: raw,
	}
}

func (w *walker) end() int { return int(w.InputOffset()) }

// next passes a whole value.
func (w *walker) next() []byte {
	value, _ := w.ReadValue()
	return w.raw[w.end()-len(value) : w.end()]
}

func (w *walker) bracket() { _, _ = w.ReadToken() }

func (w *walker) more() bool {
	kind := w.PeekKind()
	return kind != '}' && kind != ']' && kind != 0
}

// under reads a member's value, with its name on the path.
func (w *walker) under(name string, read func()) {
	w.path = append(w.path, name)
	read()
	w.path = w.path[:len(w.path)-1]
}

// place names a path. It takes only the start of each key, or one long key would be paid for by all that is under it.
func place(path []string) string {
	var name strings.Builder
	for _, step := range path {
		name.WriteByte(0)
		name.WriteString(step[:min(len(step), 64)])
	}
	return name.String()
}

// judge returns a function that finds the faults which an edit of original has added. Those that were
// there before are the server's, or ours for being stricter than the client.
func judge(schema mcp.Value, original []byte) func(edited []byte) (added []outputschema.Fault, checked bool) {
	var before map[[3]string]bool
	return func(edited []byte) (added []outputschema.Fault, checked bool) {
		if !schema.Present() {
			return nil, true
		}
		faults, checked := outputschema.Check(schema.Raw, edited)
		if faults != nil && before == nil {
			before = map[[3]string]bool{}
			old, _ := outputschema.Check(schema.Raw, original)
			for _, fault := range old {
				before[[3]string{place(fault.Path), fault.Keyword, fault.Missing}] = true
			}
		}
		for _, fault := range faults {
			if !before[[3]string{place(fault.Path), fault.Keyword, fault.Missing}] {
				added = append(added, fault)
			}
		}
		return added, checked
	}
}
