package tomledit

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// splice puts text in place of a range of the document.
type splice struct {
	start, end int
	text       string
}

// Set returns the file with value at path. A table with a header of its own cannot be replaced.
func (d *Document) Set(path []string, value Value) ([]byte, error) {
	return d.apply(path, value, d.setting(path, value))
}

func (d *Document) setting(path []string, value Value) splice {
	for _, e := range d.entries {
		if (e.role == pair || e.role == inlinePair) && slices.Equal(e.path, path) {
			return splice{e.value, e.end, string(value)}
		}
	}
	if inserted, ok := d.intoBraces(path, value); ok {
		return inserted
	}
	// A new line goes in the deepest table on the way to path, after the last of its nearest kin.
	after, depth, inside := entry{end: -1}, 0, true
	for _, e := range d.entries {
		if e.role == header {
			inside = len(e.path) > depth && len(e.path) < len(path) && within(path, e.path)
			if inside {
				depth = len(e.path)
			}
		}
		if inside && (e.role == header || e.role == pair) && shared(e.path, path) >= shared(after.path, path) {
			after = e
		}
	}
	line := assignment(path[depth:], value)
	if after.end < 0 {
		return splice{0, 0, line + d.newline()}
	}
	return d.insertLines(d.lineEnd(after.end), d.indent(after.start)+line)
}

// AddTable returns the file with a new table at path: at its end, unless braces hold the parent.
func (d *Document) AddTable(path []string, pairs []Pair) ([]byte, error) {
	inserted, ok := d.intoBraces(path, Inline(pairs))
	if !ok {
		lines := append([]string{"[" + Key(path...) + "]"}, assignments(pairs)...)
		if len(d.text) > 0 {
			lines = slices.Insert(lines, 0, "")
		}
		inserted = d.insertLines(len(d.text), lines...)
	}
	return d.apply(path, Inline(pairs), inserted)
}

// intoBraces makes value the first pair of the deepest inline table on the way to path, if there is one.
func (d *Document) intoBraces(path []string, value Value) (splice, bool) {
	for _, e := range slices.Backward(d.entries) {
		if e.inlineTable && len(e.path) < len(path) && within(path, e.path) {
			text := " " + assignment(path[len(e.path):], value)
			if d.text[d.nextToken(e.value+1)] != '}' {
				text += ","
			}
			return splice{e.value + 1, e.value + 1, text}, true
		}
	}
	return splice{}, false
}

// insertLines keeps a file without a final newline that way, so that Remove undoes it exactly.
func (d *Document) insertLines(at int, lines ...string) splice {
	text := strings.Join(lines, d.newline())
	if at > 0 && d.text[at-1] != '\n' {
		return splice{at, at, d.newline() + text}
	}
	return splice{at, at, text + d.newline()}
}

// Remove returns the file without path and all that is under it. A table takes with it the comments
// from its header to its last key, and one blank line above.
func (d *Document) Remove(path ...string) ([]byte, error) {
	cuts := d.removing(path)
	return d.apply(path, "", append(cuts, d.danglingNewline(cuts)...)...)
}

func (d *Document) removing(path []string) []splice {
	var cuts []splice
	inTable := false
	for _, e := range d.entries {
		if e.role == header {
			inTable = within(e.path, path)
		}
		switch {
		case !within(e.path, path) || e.role == item:
		case e.role == header:
			start := d.lineStart(e.start)
			if above := d.lineStart(max(start-1, 0)); len(bytes.TrimSpace(d.text[above:start])) == 0 {
				start = above
			}
			cuts = append(cuts, splice{start: start, end: d.lineEnd(e.end)})
		case e.role == pair && inTable:
			cuts[len(cuts)-1].end = d.lineEnd(e.end)
		case e.role == pair:
			cuts = append(cuts, splice{start: d.lineStart(e.start), end: d.lineEnd(e.end)})
		case len(cuts) == 0 || cuts[len(cuts)-1].end <= e.start:
			cuts = d.cutInline(cuts, e)
		}
	}
	slices.SortFunc(cuts, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	return cuts
}

// cutInline adds the cuts for a pair in braces, and for its comma. The last pair may have none, and
// then takes the comma of the last pair that stays.
func (d *Document) cutInline(cuts []splice, e entry) []splice {
	start := e.start
	if d.text[start-1] == ' ' {
		start--
	}
	if comma := d.nextToken(e.end); d.text[comma] == ',' {
		return append(cuts, splice{start: start, end: e.end}, splice{start: comma, end: comma + 1})
	}
	kept := e.previous
	for i := len(cuts) - 2; i >= 0 && cuts[i].end == kept; i -= 2 {
		kept = d.pairEnding(kept).previous
	}
	if kept > 0 {
		comma := d.nextToken(kept)
		cuts = append(cuts, splice{start: comma, end: comma + 1})
	}
	return append(cuts, splice{start: start, end: e.end})
}

func (d *Document) pairEnding(end int) entry {
	return d.entries[slices.IndexFunc(d.entries, func(e entry) bool { return e.end == end })]
}

// danglingNewline cuts the newline that sorted cuts would leave last in a file that had none there.
func (d *Document) danglingNewline(cuts []splice) []splice {
	end := len(d.text)
	for _, cut := range slices.Backward(cuts) {
		if cut.end == end {
			end = cut.start
		}
	}
	rest, ok := bytes.CutSuffix(d.text[:end], []byte("\n"))
	if !ok || bytes.HasSuffix(d.text, []byte("\n")) {
		return nil
	}
	return []splice{{start: len(bytes.TrimSuffix(rest, []byte("\r"))), end: end}}
}

// apply makes the splices, then proves that path holds want (empty: nothing) and no other key changed.
func (d *Document) apply(path []string, want Value, splices ...splice) ([]byte, error) {
	text := d.spliced(splices)
	var after, wanted map[string]any
	err := toml.Unmarshal(text, &after)
	if want != "" && err == nil {
		err = toml.Unmarshal([]byte(assignment(path, want)), &wanted)
	}
	_, oldRest := take(d.Values, path)
	got, newRest := take(after, path)
	expected, _ := take(wanted, path)
	if err != nil || !same(oldRest, newRest) || !same(got, expected) {
		return nil, fmt.Errorf("cannot change %s without harm to the file; edit it by hand", Key(path...))
	}
	return d.encoding.Encode(text), nil
}

func (d *Document) spliced(splices []splice) []byte {
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.start, b.start) })
	var text []byte
	at := 0
	for _, s := range splices {
		text = append(append(text, d.text[at:max(at, s.start)]...), s.text...)
		at = max(at, s.end)
	}
	return append(text, d.text[at:]...)
}

// take splits a table into the last key of path and the rest, less the tables that this leaves empty.
func take(table map[string]any, path []string) (taken, rest map[string]any) {
	key := path[0]
	rest = maps.Clone(table)
	if value, ok := table[key]; ok && len(path) == 1 {
		delete(rest, key)
		return map[string]any{key: value}, rest
	}
	if inner, ok := table[key].(map[string]any); ok {
		taken, inner = take(inner, path[1:])
		rest[key] = inner
		if len(inner) == 0 {
			delete(rest, key)
		}
	}
	return taken, rest
}

// same compares encodings, in which nan equals nan.
func same(a, b map[string]any) bool {
	first, errA := toml.Marshal(a)
	second, errB := toml.Marshal(b)
	return errA == nil && errB == nil && bytes.Equal(first, second)
}

func within(path, parent []string) bool {
	return len(path) >= len(parent) && slices.Equal(path[:len(parent)], parent)
}

// shared is how many keys two paths begin with in common.
func shared(a, b []string) int {
	count := 0
	for count < min(len(a), len(b)) && a[count] == b[count] {
		count++
	}
	return count
}

func (d *Document) indent(at int) string {
	line := d.text[d.lineStart(at):]
	return string(line[:len(line)-len(bytes.TrimLeft(line, " \t"))])
}

func (d *Document) newline() string {
	if bytes.HasSuffix(d.text[:d.lineEnd(0)], []byte("\r\n")) {
		return "\r\n"
	}
	return "\n"
}

func (d *Document) lineStart(at int) int { return bytes.LastIndexByte(d.text[:at], '\n') + 1 }

// lineEnd is the offset after the newline.
func (d *Document) lineEnd(at int) int {
	if length := bytes.IndexByte(d.text[at:], '\n'); length >= 0 {
		return at + length + 1
	}
	return len(d.text)
}

// nextToken skips space and comments inside braces.
func (d *Document) nextToken(at int) int {
	for {
		at = len(d.text) - len(bytes.TrimLeft(d.text[at:], " \t\r\n"))
		if d.text[at] != '#' {
			return at
		}
		at = d.lineEnd(at)
	}
}

// Append returns the file with items at the end of the array of strings at path, which it makes if
// there is none. The array keeps its comments and its layout.
func (d *Document) Append(path []string, items []string) ([]byte, error) {
	if len(items) == 0 {
		return d.Bytes(), nil
	}
	at := slices.IndexFunc(d.entries, func(e entry) bool {
		return (e.role == pair || e.role == inlinePair) && slices.Equal(e.path, path)
	})
	if at < 0 {
		return d.Set(path, Strings(items))
	}
	array := d.entries[at]
	last, comma := array.value+1, "" // where the last item ends, and what must follow it
	for _, token := range stringOrComment().FindAllIndex(d.text[array.value:array.end], -1) {
		if d.text[array.value+token[0]] != '#' {
			last, comma = array.value+token[1], ","
		}
	}
	taken, _ := take(d.Values, path)
	content, _ := taken[path[len(path)-1]].([]any)
	content = slices.Clone(content)
	var quoted []string
	for _, item := range items {
		content, quoted = append(content, item), append(quoted, string(String(item)))
	}
	closing := d.lineStart(array.end - 1)
	if closing < last || len(bytes.TrimSpace(d.text[closing:array.end-1])) > 0 {
		text := strings.TrimSpace(comma + " " + strings.Join(quoted, ", "))
		return d.apply(path, render(content), splice{last, last, text})
	}
	// The bracket has a line of its own, so each item gets one.
	indent := d.indent(last)
	if last <= d.lineEnd(array.value) {
		indent += "  "
	}
	if d.text[d.nextToken(last)] == ',' {
		comma = ""
	}
	lines := indent + strings.Join(quoted, ","+d.newline()+indent) + "," + d.newline()
	return d.apply(path, render(content), splice{last, last, comma}, splice{closing, closing, lines})
}
