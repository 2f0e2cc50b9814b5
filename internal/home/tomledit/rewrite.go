package tomledit

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Change gives a key new content, of the types that Values holds. Nil removes the key.
type Change struct {
	Path    []string
	Content any
}

// Patch is one stretch of a table's text, before and after a Rewrite.
type Patch struct{ Before, After string }

// Span is a range of the text.
type Span struct{ Start, End int }

// Bytes is the file.
func (d *Document) Bytes() []byte { return d.encoding.Encode(d.text) }

// Spans lists the stretches of text that define path and nothing else. There are several if other
// tables come in between.
func (d *Document) Spans(path ...string) []Span {
	var spans []Span
	open := false
	for _, e := range d.entries {
		if !within(e.path, path) {
			open = false
			continue
		}
		span := Span{e.start, e.end}
		if e.role == header || e.role == pair {
			span = Span{d.lineStart(e.start), len(bytes.TrimRight(d.text[:d.lineEnd(e.end)], "\r\n"))}
		}
		if !open {
			spans, open = append(spans, span), true
		}
		spans[len(spans)-1].End = max(spans[len(spans)-1].End, span.End)
	}
	return spans
}

// Rewrite makes changes under the table at path, whose paths begin there. Unlike Set and Remove it
// keeps every comment. The patches touch no other table, so Revert works whatever happens to those.
func (d *Document) Rewrite(path []string, changes []Change) (*Document, []Patch, error) {
	// With a newline at the end, the last line is like any other.
	var ending []byte
	if !bytes.HasSuffix(d.text, []byte("\n")) {
		ending = []byte(d.newline())
	}
	next, err := Parse(d.encoding.Encode(slices.Concat(d.text, ending)))
	for _, change := range changes {
		if err == nil {
			next, err = next.changed(slices.Concat(path, change.Path), change.Content)
		}
	}
	if err == nil {
		next, err = Parse(d.encoding.Encode(bytes.TrimSuffix(next.text, ending)))
	}
	if err != nil {
		return nil, nil, err
	}
	patches := d.patchesTo(next, path)
	if back := next.Revert(path, patches); back == nil || !bytes.Equal(back.text, d.text) {
		return nil, nil, fmt.Errorf("cannot change %s in a way that can be undone; write it as one [table] of its own",
			Key(path...))
	}
	return next, patches, nil
}

func (d *Document) changed(path []string, content any) (*Document, error) {
	var value Value
	var splices []splice
	if content == nil {
		splices = d.removing(path)
	} else {
		value = render(content)
		splices = []splice{d.setting(path, value)}
	}
	file, err := d.apply(path, value, append(d.rescuedComments(splices), splices...)...)
	if err != nil {
		return nil, err
	}
	return Parse(file)
}

var stringOrComment = textutil.LazyRegexp(
	`(?s)"""(?:\\.|[^\\])*?"{3,5}|'''.*?'{3,5}|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|#[^\r\n]*`)

// Comments yields the comments of a text that need not be valid, each with its offset.
func Comments(text []byte) iter.Seq2[int, []byte] {
	return func(yield func(int, []byte) bool) {
		for _, at := range stringOrComment().FindAllIndex(text, -1) {
			if text[at[0]] == '#' && !yield(at[0], text[at[0]:at[1]]) {
				return
			}
		}
	}
}

// rescuedComments puts the comments that the splices would cut on lines of their own, above.
func (d *Document) rescuedComments(splices []splice) []splice {
	var rescued []splice
	for _, s := range splices {
		at := s.start
		for _, e := range d.entries {
			if e.role == pair && e.start < s.start && s.start < e.end {
				at = d.lineStart(e.start)
			}
		}
		for _, comment := range Comments(d.text[s.start:s.end]) {
			rescued = append(rescued, splice{at, at, d.indent(at) + string(comment) + d.newline()})
		}
	}
	return rescued
}

// patchesTo finds what became of each span, by the text between spans, which is the same in next.
func (d *Document) patchesTo(next *Document, path []string) []Patch {
	before, after := d.Spans(path...), next.Spans(path...)
	if len(before) != len(after) || len(before) == 0 {
		return nil
	}
	var patches []Patch
	start := before[0].Start
	for i, span := range before {
		gap := d.text[span.End:]
		end := len(next.text) - len(gap)
		if i+1 < len(before) {
			gap = d.text[span.End:before[i+1].Start]
			end = after[i].End + bytes.Index(next.text[after[i].End:], gap)
		}
		if end < start {
			return nil
		}
		patches = append(patches, Patch{string(d.text[span.Start:span.End]), string(next.text[start:end])})
		start = end + len(gap)
	}
	return patches
}

// Revert undoes a Rewrite to the byte. It returns nil if the table's text has changed since.
func (d *Document) Revert(path []string, patches []Patch) *Document {
	spans := d.Spans(path...)
	if len(spans) != len(patches) {
		return nil
	}
	var splices []splice
	for i, span := range spans {
		// The patch covers the span, and may reach beyond it by the comments that were kept.
		after := patches[i].After
		from, to := max(0, span.End-len(after)), min(len(d.text), span.Start+len(after))
		at := bytes.Index(d.text[from:max(from, to)], []byte(after))
		if at < 0 || after == "" {
			return nil
		}
		end := from + at + len(after)
		if end > span.End && len(bytes.TrimSpace(d.text[end:d.lineEnd(end)])) > 0 {
			return nil // such a comment has grown
		}
		splices = append(splices, splice{from + at, end, patches[i].Before})
	}
	reverted, _ := Parse(d.encoding.Encode(d.spliced(splices)))
	return reverted
}
