package results

import (
	"bytes"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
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
	texts := map[string][]mask.Span{}
	for _, block := range answer.Result.Get("content").Items() {
		text := textOf(block)
		if cuts := dropInText(text.Raw, keys); cuts != nil {
			texts[string(text.Raw)] = cuts
			edits = append(edits, text.Replace(mask.Replace(text.Raw, cuts)))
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

func dropInText(quoted []byte, keys []string) []mask.Span {
	if !bytes.ContainsRune(quoted, '{') {
		return nil
	}
	d := dropper{walker: walk(wire.Unquote(quoted)), keys: keys}
	if !jsontext.Value(d.raw).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return nil
	}
	d.value()
	// The cuts are made in the string as the server wrote it, so that its escapes stay.
	written, unquoted := 1, 0
	find := func(offset int) int {
		for unquoted < offset {
			r, size := wire.Character(quoted[written:])
			written, unquoted = written+size, unquoted+utf8.RuneLen(r)
		}
		return written
	}
	for i, cut := range d.cuts {
		d.cuts[i] = mask.Span{Start: find(cut.Start), End: find(cut.End)}
	}
	return d.cuts
}

func dropInStructure(raw []byte, d dropper, schema mcp.Value) []byte {
	faultsOf := judge(schema, raw)
	d.spared = map[string]bool{}
	for range limits.TrimRounds {
		d.walker, d.cuts = walk(raw), nil
		d.value()
		if d.cuts == nil {
			break
		}
		edited := mask.Replace(raw, d.cuts)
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

type dropper struct {
	walker
	keys   []string
	spared map[string]bool        // by place
	texts  map[string][]mask.Span // a string that repeats one of the result's texts loses the same
	cuts   []mask.Span
}

func (d *dropper) value() {
	switch d.PeekKind() {
	case '{':
		d.object()
	case '[':
		d.bracket()
		for i := 0; d.more(); i++ {
			d.under(strconv.Itoa(i), d.value)
		}
		d.bracket()
	default:
		raw := d.next()
		for _, cut := range d.texts[string(raw)] {
			start := d.end() - len(raw)
			d.cuts = append(d.cuts, mask.Span{Start: start + cut.Start, End: start + cut.End})
		}
	}
}

// object takes a member with the comma before it or, until one has been kept, the comma after it.
func (d *dropper) object() {
	d.bracket()
	for first, kept := true, false; d.more(); first = false {
		previous := d.end()
		key := d.next()
		start, name := d.end()-len(key), string(wire.Unquote(key))
		if !first && !kept {
			d.cuts[len(d.cuts)-1].End = start
		}
		if !d.drops(name) {
			kept = true
			d.under(name, d.value)
			continue
		}
		d.next()
		if kept {
			start = previous
		}
		d.cuts = append(d.cuts, mask.Span{Start: start, End: d.end()})
	}
	d.bracket()
}

func (d *dropper) drops(name string) bool {
	return slices.ContainsFunc(d.keys, func(key string) bool { return textutil.Glob(key, name) }) &&
		(len(d.spared) == 0 || !d.spared[place(append(d.path, name))] && !d.spared[place(append(d.path, everyKey))])
}
