package results

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/outputschema"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// Conform keeps masks from breaking a call's output schema, for which a client would throw the whole result away.
// With nothing to do, or with an error, it returns answer itself.
func Conform(answer *mcp.Message, schema mcp.Value) (*mcp.Message, error) {
	structured := answer.Result.Get("structuredContent")
	if !schema.Present() || !final(answer) || !bytes.Contains(structured.Raw, []byte(mask.Opening)) {
		return answer, nil
	}
	// As if cut, a masked string fails every format, also one that only the client checks.
	asCut := bytes.ReplaceAll(structured.Raw, []byte(mask.Opening), []byte(outputschema.CutMark))
	r := respeller{walker: walk(structured.Raw), faulty: faultyPlaces(schema, asCut)}
	if len(r.faulty) == 0 {
		return answer, nil
	}
	r.value()
	if r.spans == nil {
		return answer, nil
	}
	respelt := mask.Replace(structured.Raw, r.spans)
	if faulty := faultyPlaces(schema, respelt); !slices.ContainsFunc(r.places,
		func(at string) bool { return faulty[at] }) {
		return apply(answer, []mcp.Edit{structured.Replace(respelt)})
	}
	return asError(answer, "mcpguard: the call ran and its result follows. It is marked as an error "+
		"only because a masked value does not fit the tool's output schema; do not repeat it. ")
}

// Remark adds a note to an answer in each place that a model may be shown: some editors give it only the text, and
// others only structuredContent. An absent schema is taken to forbid the note, since it may only be unknown.
func Remark(answer *mcp.Message, note string, schema mcp.Value) (*mcp.Message, error) {
	if text := answer.Error.Get("message"); text.Present() && text.Raw[0] == '"' {
		return answer.Apply(text.Replace(wire.Quote(note + " " + string(wire.Unquote(text.Raw)))))
	}
	var edits []mcp.Edit
	if content := answer.Result.Get("content"); content.Items() != nil {
		edits = append(edits, content.Replace(wire.Extend(bytes.Clone(content.Raw), wire.TextBlock(note))))
	}
	if structured := answer.Result.Get("structuredContent"); structured.Present() {
		noted := wire.Extend(bytes.Clone(structured.Raw), fmt.Appendf(nil, `"mcpguard":%s`, wire.Quote(note)))
		faults, checked := outputschema.Check(schema.Raw, noted)
		if structured.Raw[0] != '{' || structured.Object().Get("mcpguard").Raw != nil || !checked || faults != nil {
			return asError(answer,
				note+" It is marked as an error only because the tool's output schema has no room for this note. ")
		}
		edits = append(edits, structured.Replace(noted))
	}
	return answer.Apply(edits...)
}

// asError gives a result as text after a note. Clients ask no structuredContent of an error.
func asError(answer *mcp.Message, note string) (*mcp.Message, error) {
	blocks := wire.TextBlock(note + string(answer.Result.Get("structuredContent").Raw))
	for _, block := range answer.Result.Get("content").Items() {
		blocks = append(append(blocks, ','), block.Raw...)
	}
	result := fmt.Appendf(nil, `{"isError":true,"content":[%s]`, blocks)
	for _, member := range answer.Result.Members {
		if name := member.Name(); name != "isError" && name != "content" && name != "structuredContent" {
			result = fmt.Appendf(result, ",%s:%s", wire.Quote(name), member.Raw)
		}
	}
	return apply(answer, []mcp.Edit{answer.Result.Replace(append(result, '}'))})
}

func faultyPlaces(schema mcp.Value, value []byte) map[string]bool {
	faults, _ := outputschema.Check(schema.Raw, value)
	places := map[string]bool{}
	for _, fault := range faults {
		places[place(fault.Path)] = true
	}
	return places
}

// respeller gives the masks in faulty strings the form of an address or of a part of a URL.
type respeller struct {
	walker
	faulty map[string]bool
	spans  []mask.Span
	places []string
}

func (r *respeller) value() {
	kind := r.PeekKind()
	if kind != '{' && kind != '[' {
		if raw := r.next(); bytes.Contains(raw, []byte(mask.Opening)) && r.faulty[place(r.path)] {
			r.spans = append(r.spans, mask.Span{
				Start: r.end() - len(raw), End: r.end(),
				With: string(wire.Quote(mask.Formal(string(wire.Unquote(raw))))),
			})
			r.places = append(r.places, place(r.path))
		}
		return
	}
	r.bracket()
	for i := 0; r.more(); i++ {
		name := strconv.Itoa(i)
		if kind == '{' {
			name = string(wire.Unquote(r.next()))
		}
		r.under(name, r.value)
	}
	r.bracket()
}
