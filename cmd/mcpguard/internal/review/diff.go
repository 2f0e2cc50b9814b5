// Package review shows the user what waits for a decision, and applies the decision to what was shown.
package review

import (
	"bytes"
	"encoding/json"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Field is the difference in one part of a definition.
type Field struct {
	Path  string `json:"path"` // such as inputSchema.properties.to.description; empty for the whole
	Spans []Span `json:"spans"`
}

// Diff compares two JSON values field by field. Either may be missing. Text that is not JSON counts as a string.
func Diff(before, after []byte) []Field {
	fields := compare([]Field{}, "", decode(before), decode(after))
	if len(fields) == 0 && !bytes.Equal(before, after) { // in something that decoding loses
		return []Field{{"", diffWords(string(before), string(after))}}
	}
	return fields
}

// absent is a value that is not there, as against null.
type absent struct{}

func decode(raw []byte) (value any) {
	if len(raw) == 0 {
		return absent{}
	}
	decoder := json.NewDecoder(bytes.NewReader(raw))
	decoder.UseNumber()
	if decoder.Decode(&value) != nil {
		return string(raw)
	}
	return value
}

// longestPath ends the descent, since each field below repeats the path. What is deeper is shown as JSON.
const longestPath = 200

func compare(fields []Field, path string, before, after any) []Field {
	was, wasObject := before.(map[string]any)
	now, isObject := after.(map[string]any)
	added, removed := before == absent{}, after == absent{}
	if (wasObject || added) && (isObject || removed) && len(was)+len(now) > 0 && len(path) <= longestPath {
		for _, key := range sortedKeys(was, now) {
			fields = compare(fields, join(path, key), member(was, key), member(now, key))
		}
		return fields
	}
	if reflect.DeepEqual(before, after) {
		return fields
	}
	oldText, wasText := before.(string)
	newText, isText := after.(string)
	if bare := (wasText || added) && (isText || removed) && oldText != newText; !bare {
		oldText, newText = encode(before), encode(after) // so that "1" is not taken for 1
	}
	return append(fields, Field{path, diffWords(oldText, newText)})
}

func sortedKeys(objects ...map[string]any) (keys []string) {
	for _, object := range objects {
		keys = slices.AppendSeq(keys, maps.Keys(object))
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}

func member(object map[string]any, key string) any {
	if value, there := object[key]; there {
		return value
	}
	return absent{}
}

var plainKey = textutil.LazyRegexp(`^[\w$-]+$`)

func join(path, key string) string {
	if !plainKey().MatchString(key) {
		key = strconv.Quote(key)
	}
	if path == "" {
		return key
	}
	return path + "." + key
}

func encode(value any) string {
	if value == (absent{}) {
		return ""
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it was decoded from JSON
	return strings.TrimSuffix(text.String(), "\n")
}

// Op is what became of a stretch of text.
type Op string

// The three fates.
const (
	Same    Op = "same"
	Removed Op = "removed"
	Added   Op = "added"
)

// Span is a stretch of a diff. Without the removed spans a diff spells the new text, and without the added ones the
// old.
type Span struct {
	Op   Op     `json:"op"`
	Text string `json:"text"`
}

// diffWords falls back to all of the old text and all of the new where a finer answer would cost too much.
func diffWords(before, after string) []Span {
	var spans []Span
	add := func(op Op, text string) {
		if text != "" {
			spans = append(spans, Span{op, text})
		}
	}
	var a, b []string
	if before != "" && after != "" && max(len(before), len(after)) <= limits.DiffBytes {
		a, b = words(before), words(after)
	}
	inA, inB := offsets(a), offsets(b)
	var doneA, doneB int
	for _, r := range commonRuns(a, b) {
		text := before[inA[r.a]:inA[r.a+r.length]]
		atEdge := r.a+r.b == 0 || r.a+r.length == len(a) && r.b+r.length == len(b)
		if strings.TrimSpace(text) == "" && !atEdge {
			continue // a shared space would chop a rewritten phrase into single words
		}
		add(Removed, before[doneA:inA[r.a]])
		add(Added, after[doneB:inB[r.b]])
		add(Same, text)
		doneA, doneB = inA[r.a+r.length], inB[r.b+r.length]
	}
	add(Removed, before[doneA:])
	add(Added, after[doneB:])
	return spans
}

// words cuts text into words, runs of space, and single marks of JSON or of scripts that have no spaces.
func words(text string) (list []string) {
	start, inSpace, afterMark := 0, false, false
	for at, r := range text {
		space, mark := unicode.IsSpace(r), strings.ContainsRune(`"[]{},`, r) || unicode.Is(unicode.Han, r)
		if at > 0 && (mark || afterMark || space != inSpace) {
			list, start = append(list, text[start:at]), at
		}
		inSpace, afterMark = space, mark
	}
	return append(list, text[start:])
}

func offsets(words []string) []int {
	at := make([]int, len(words)+1)
	for i, word := range words {
		at[i+1] = at[i] + len(word)
	}
	return at
}

// run is a stretch of words that two texts share, and where it starts in each.
type run struct{ a, b, length int }

// commonRuns takes off the shared head and tail first, so that an addition of any size is found.
func commonRuns(a, b []string) []run {
	head, tail := 0, 0
	for head < min(len(a), len(b)) && a[head] == b[head] {
		head++
	}
	for head+tail < min(len(a), len(b)) && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	runs := []run{{0, 0, head}}
	for _, r := range myers(a[head:len(a)-tail], b[head:len(b)-tail]) {
		runs = append(runs, run{head + r.a, head + r.b, r.length})
	}
	return append(runs, run{len(a) - tail, len(b) - tail, tail})
}

// myers finds the runs of a shortest edit script, or none if that has over limits.DiffEdits edits.
func myers(a, b []string) []run {
	// reach[d][i] is how far into a the best path of d edits gets, when i of them are removals.
	var reach [][]int
	step := func(d, i int) (x, from int) {
		switch {
		case d == 0:
			return 0, 0
		case i == 0 || i < d && reach[d-1][i-1] < reach[d-1][i]:
			return reach[d-1][i], i
		}
		return reach[d-1][i-1] + 1, i - 1
	}
	for d := 0; d <= limits.DiffEdits && len(a) > 0 && len(b) > 0; d++ {
		reach = append(reach, make([]int, d+1))
		for i := range d + 1 {
			x, _ := step(d, i)
			y := x + d - 2*i
			for x < len(a) && y < len(b) && a[x] == b[y] {
				x, y = x+1, y+1
			}
			reach[d][i] = x
			if x != len(a) || y != len(b) {
				continue
			}
			var runs []run
			for ; d >= 0; d-- {
				start, from := step(d, i)
				runs, i = append(runs, run{start, start + d - 2*i, reach[d][i] - start}), from
			}
			slices.Reverse(runs)
			return runs
		}
	}
	return nil
}
