package editors

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/tomledit"
)

type tomlDocument struct {
	parsed  *tomledit.Document
	content []byte
}

func parseTOML(content []byte) (*tomlDocument, error) {
	parsed, err := tomledit.Parse(content)
	return &tomlDocument{parsed, content}, err
}

func (d *tomlDocument) line(path ...string) int { return d.parsed.Line(path...) }

func (d *tomlDocument) value(path ...string) (any, error) {
	var value any = d.parsed.Values
	for _, key := range path {
		members, _ := value.(table)
		value = members[key]
	}
	return value, nil
}

func (d *tomlDocument) keys(path ...string) ([]string, error) {
	value, _ := d.value(path...)
	members, ok := value.(table)
	if !ok && value != nil {
		return nil, fmt.Errorf("line %d: a table belongs here", d.line(path...))
	}
	lines := map[string]int{}
	for key := range members {
		lines[key] = d.line(append(slices.Clip(path), key)...)
	}
	return slices.SortedFunc(maps.Keys(members), func(a, b string) int {
		return cmp.Or(cmp.Compare(lines[a], lines[b]), cmp.Compare(a, b))
	}), nil
}
