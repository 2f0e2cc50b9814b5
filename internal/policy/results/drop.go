package results

import (
	"bytes"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// Drop removes the keys that match a glob, at any depth, from a call's structuredContent and from
// each text that is JSON. A key that the schema needs stays in structuredContent. With nothing to
// remove, or with an error, it returns answer itself.
func Drop(answer *mcp.Message, keys []string, outputSchema mcp.Value) (*mcp.Message, error) {
	if len(keys) == 0 || !final(answer) {
		return answer, nil
	}
	var edits []mcp.Edit
	texts := map[string][]splice{}
	for _, block := range answer.Result.Get("content").Items() {
		text := textOf(block)
		if cuts := dropInText(text.Raw, keys); cuts != nil {
			texts[string(text.Raw)] = cuts
			edits = append(edits, text.Replace(without(text.Raw, cuts)))
		}
	}
	if structured := answer.Result.Get("structuredContent"); structured.Present() {
		if edited := dropInStructure(structured.Raw, dropper{keys: keys, texts: texts}, outputSchema); edited != nil {
			edits = append(edits, structured.Replace(edited))
		}
	}
	return apply(answer, edits)
}

func apply(answer *mcp.Message, edits []mcp.Edit) (*mcp.Message, error) {
	edited, err := answer.Apply(edits...)
	if err != nil {
		return answer, err
	}
	return edited, nil
}

func dropInText(quoted []byte, keys []string) []splice {
	if !bytes.ContainsRune(quoted, '{') {
		return nil
	}
	d := dropper{walker: walk(unquote(quoted)), keys: keys}
	if !jsontext.Value(d.raw).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return nil
	}
	d.value()
	// The cuts are made in the string as the server wrote it, so that its escapes stay.
	written, unquoted := 1, 0
	find := func(offset int) int {
		for unquoted < offset {
			w, u := character(quoted[written:])
			written, unquoted = written+w, unquoted+u
		}
		return written
	}
	for i, cut := range d.cuts {
		d.cuts[i] = splice{find(cut.start), find(cut.end)}
	}
	return d.cuts
}

func dropInStructure(raw []byte, d dropper, schema mcp.Value) []byte {
	faultsOf := judge(schema, raw)
	d.spared = map[string]bool{}
	for range limits.TrimRounds {
		d.walker, d.cuts = walk(raw), nil
		if d.value(); d.cuts == nil {
			break
		}
		edited := without(raw, d.cuts)
		faults, checked := faultsOf(edited)
		if !checked {
			break
		} else if faults == nil {
			return edited
		}
		for _, fault := range faults {
			if fault.Missing != "" {
				fault.Path = append(slices.Clip(fault.Path), fault.Missing)
			} else {
				fault.Path = append(slices.Clip(fault.Path), everyKey)
			}
			d.spared[place(fault.Path)] = true
		}
	}
	return nil
}

// everyKey is no key's name, since it is not UTF-8.
const everyKey = "\xff"

type splice struct{ start, end int }

func without(raw []byte, cuts []splice) []byte {
	out, from := make([]byte, 0, len(raw)), 0
	for _, cut := range cuts {
		out, from = append(out, raw[from:cut.start]...), cut.end
	}
	return append(out, raw[from:]...)
}

type dropper struct {
	walker
	keys   []string
	spared map[string]bool     // by place
	texts  map[string][]splice // a string that repeats one of the result's texts loses the same
	cuts   []splice
}

func (d *dropper) value() {
	switch d.PeekKind() {
	case '{':
		d.object()
	case '[':
		d.bracket()
		for i := 0; d.more(); i++ {
			d.member(strconv.Itoa(i))
		}
		d.bracket()
	default:
		raw := d.next()
		for _, cut := range d.texts[string(raw)] {
			start := d.end() - len(raw)
			d.cuts = append(d.cuts, splice{start + cut.start, start + cut.end})
		}
	}
}

func (d *dropper) member(name string) {
	d.path = append(d.path, name)
	d.value()
	d.path = d.path[:len(d.path)-1]
}

// object takes a member with the comma before it or, until one has been kept, the comma after it.
func (d *dropper) object() {
	d.bracket()
	for first, kept := true, false; d.more(); first = false {
		previous := d.end()
		key := d.next()
		start, name := d.end()-len(key), string(unquote(key))
		if !first && !kept {
			d.cuts[len(d.cuts)-1].end = start
		}
		if !d.drops(name) {
			kept = true
			d.member(name)
			continue
		}
		if d.next(); kept {
			start = previous
		}
		d.cuts = append(d.cuts, splice{start, d.end()})
	}
	d.bracket()
}

func (d *dropper) drops(name string) bool {
	return slices.ContainsFunc(d.keys, func(key string) bool { return textutil.Glob(key, name) }) &&
		(len(d.spared) == 0 || !d.spared[place(append(d.path, name))] && !d.spared[place(append(d.path, everyKey))])
}
