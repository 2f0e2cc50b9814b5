package tomledit

import (
	"slices"

	"github.com/pelletier/go-toml/v2"
)

// AddToTables returns the file with one more table in the array of tables at path, spelt as the file spells the rest.
func (d *Document) AddToTables(path []string, pairs []Pair) ([]byte, error) {
	var added map[string]any
	if err := toml.Unmarshal([]byte("table = "+Inline(pairs)), &added); err != nil {
		return nil, err
	}
	taken, _ := take(d.Values, path)
	content, _ := taken[path[len(path)-1]].([]any)
	for _, e := range d.entries {
		if (e.role == pair || e.role == inlinePair) && slices.Equal(e.path, path) {
			text := string(Inline(pairs)) + ", " // first, where no comment or comma is in the way
			if d.lineEnd(e.value) < e.end {
				text = d.newline() + d.indent(e.start) + "  " + string(Inline(pairs)) + ","
			}
			return d.apply(path, render(slices.Insert(slices.Clone(content), 0, added["table"])),
				splice{e.value + 1, e.value + 1, text})
		}
	}
	want := render(append(slices.Clone(content), added["table"]))
	if inserted, ok := d.intoBraces(path, want); ok {
		return d.apply(path, want, inserted)
	}
	at, inside := len(d.text), false // after the parent's last table, if it has a header
	for _, e := range d.entries {
		if e.role == header {
			inside = within(e.path, path[:len(path)-1])
		}
		if inside && (e.role == header || e.role == pair) {
			at = d.lineEnd(e.end)
		}
	}
	return d.apply(path, want, d.insertLines(at, append([]string{""}, TableItem(path, pairs)...)...))
}

// TableItem is the lines of one table in an array of tables.
func TableItem(path []string, pairs []Pair) []string {
	return append([]string{"[[" + Key(path...) + "]]"}, assignments(pairs)...)
}
