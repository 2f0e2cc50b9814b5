package editors

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
)

// keyOrder lists the keys of both tables: those of a launch as people write them, then the rest.
func keyOrder(a, b table) []string {
	rank := func(key string) int {
		return -slices.Index([]string{"env", "args", "command", "url", "type"}, key)
	}
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.SortFunc(keys, func(a, b string) int { return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a, b)) })
	return slices.Compact(keys)
}

// changes lists the least that turns have into want. Removals come last, so that a new key always
// has a neighbour to stand beside. A key that is null counts as missing.
func changes(have any, want table) []tomledit.Change {
	old, _ := have.(table)
	var sets, removals []tomledit.Change
	for _, key := range keyOrder(old, want) {
		_, wasTable := old[key].(table)
		inner, isTable := want[key].(table)
		switch {
		case wasTable && isTable:
			for _, change := range changes(old[key], inner) {
				sets = append(sets, tomledit.Change{Path: slices.Insert(change.Path, 0, key), Content: change.Content})
			}
		case want[key] == nil && old[key] != nil:
			removals = append(removals, tomledit.Change{Path: []string{key}})
		case !equal(old[key], want[key]):
			sets = append(sets, tomledit.Change{Path: []string{key}, Content: want[key]})
		}
	}
	return append(sets, removals...)
}

// equal takes an empty table for a missing one, as TOML's dotted keys do. It compares numbers as
// written, since one that has been through an undo record has another type.
func equal(a, b any) bool {
	tableA, isTableA := a.(table)
	tableB, isTableB := b.(table)
	if (isTableA || a == nil) && (isTableB || b == nil) {
		return !slices.ContainsFunc(keyOrder(tableA, tableB), func(key string) bool { return !equal(tableA[key], tableB[key]) })
	}
	switch a := a.(type) {
	case []any:
		list, ok := b.([]any)
		return ok && slices.EqualFunc(a, list, equal)
	case string:
		return a == b
	}
	_, isText := b.(string)
	return !isText && fmt.Sprint(a) == fmt.Sprint(b)
}

// differences is the part of a that b does not have alike.
func differences(a, b table) table {
	differing := table{}
	for key, value := range a {
		innerA, isTableA := value.(table)
		innerB, isTableB := b[key].(table)
		switch {
		case isTableA && isTableB:
			differing[key] = differences(innerA, innerB)
		case b[key] == nil || !equal(value, b[key]):
			differing[key] = value
		}
	}
	return differing
}

// putBack returns now with the keys that were changed from before to after as they were before.
func putBack(now, before, after table) table {
	restored := table{}
	maps.Copy(restored, now)
	for _, key := range keyOrder(before, after) {
		restored[key] = before[key]
		switch wrapped := after[key].(type) {
		case table:
			current, _ := now[key].(table)
			old, _ := before[key].(table)
			if inner := putBack(current, old, wrapped); !equal(inner, nil) || old != nil && current != nil {
				restored[key] = inner
			}
		case []any:
			if key == "env_vars" {
				restored[key] = withoutAdded(now[key], before[key], wrapped)
			}
		}
		if restored[key] == nil {
			delete(restored, key)
		}
	}
	return restored
}

// withoutAdded takes from a list of names those that came in between before and after.
func withoutAdded(now, before any, after []any) any {
	current, _ := now.([]any)
	old, _ := before.([]any)
	kept := slices.DeleteFunc(slices.Clone(current), func(name any) bool {
		is := func(other any) bool { return equal(name, other) }
		return slices.ContainsFunc(after, is) && !slices.ContainsFunc(old, is)
	})
	if len(kept) == 0 && before == nil {
		return nil
	}
	return kept
}
