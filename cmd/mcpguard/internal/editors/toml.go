package editors

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
)

type tomlDocument struct{ parsed *tomledit.Document }

func parseTOML(content []byte) (*tomlDocument, error) {
	parsed, err := tomledit.Parse(content)
	return &tomlDocument{parsed}, err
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

// apart reports whether one of keys opens a stretch of the entry that lies away from its start.
// Such a stretch could not be taken out and put back in the same place.
func (d *tomlDocument) apart(path, keys []string) bool {
	spans := d.parsed.Spans(path...)
	return len(spans) > 1 && slices.ContainsFunc(keys, func(key string) bool {
		own := d.parsed.Spans(append(slices.Clip(path), key)...)
		return len(own) > 0 && slices.ContainsFunc(spans[1:], func(s tomledit.Span) bool {
			return s.Start == own[0].Start
		})
	})
}

func (d *tomlDocument) rewrite(path []string, want table) ([]tomledit.Patch, error) {
	have, _ := d.value(path...)
	parsed, patches, err := d.parsed.Rewrite(path, changes(have, want))
	if err != nil {
		return nil, err
	}
	if got, _ := (&tomlDocument{parsed}).value(path...); !equal(got, want) {
		return nil, errHarm
	}
	d.parsed = parsed
	return patches, nil
}

func (d *tomlDocument) revert(path []string, patches []tomledit.Patch) bool {
	reverted := d.parsed.Revert(path, patches)
	d.parsed = cmp.Or(reverted, d.parsed)
	return reverted != nil
}

func (d *tomlDocument) bytes() []byte { return d.parsed.Bytes() }
