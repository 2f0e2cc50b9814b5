package guard

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// Redaction is what to mask for one server. The keystore's secrets always are.
type Redaction struct {
	Secrets                *mask.Set
	Server                 string
	Formats, PII, Remember bool     // Remember keeps masked values for Unmask
	Except                 []string // format names
}

// Found is what Redact saw in a message.
type Found struct {
	Masked  []string // format or secret names, each once
	Hidden  bool     // tag characters were masked
	Suspect string   // in our words: an order to the model, or an image link that carries data
}

// Redact makes a server's message fit for the model: it no longer holds a secret or hidden text, or passes for
// mcpguard's. answers is the method of the request that a response answers.
func Redact(message *mcp.Message, answers string, r Redaction) (_ *mcp.Message, found Found, err error) {
	// Pins are taken of what this returns, so a definition must not depend on the config.
	definition := !message.Failed() &&
		(answers == mcp.MethodListTools || answers == mcp.MethodListPrompts || answers == mcp.MethodInitialize ||
			answers == mcp.MethodDiscover)
	if !definition {
		message, err = r.redactFiles(message, answers, &found)
		if err != nil {
			return nil, found, err
		}
		if r.plain(message.Raw) {
			found.Suspect = detect.Suspect(message.Raw)
			message, err = withoutForgeries(message)
			return message, found, err
		}
	}
	if quoted := r.Secrets.QuoteNumbers(message.Raw); len(quoted) > len(message.Raw) {
		message, err = mcp.Parse(quoted)
		if err != nil {
			return nil, found, err
		}
	}
	read, text := message, readable(message, answers)
	// Tags may stand inside a forgery, which then shows only once they are masked.
	tagged := !definition && len(detect.Tags(text)) > 0
	if !tagged {
		message, err = withoutForgeries(message)
		if err != nil {
			return nil, found, err
		}
		if message != read {
			text = readable(message, answers)
		}
	}
	var spans []mask.Span
	var names []string
	if definition {
		spans, names = Redaction{Secrets: r.Secrets}.masks(text, unseen(text), false) // which Visible will remove
	} else {
		// Tags leave a mask behind, so that the text is not written back without them.
		tags := removals(detect.Tags(text))
		spans, names = r.masks(text, tags, true)
		found.Hidden, found.Suspect = found.Hidden || tagged, detect.Suspect(mask.Replace(text, tags))
		r.rememberURIs(text, spans)
	}
	found.add(names)
	message, err = spliced(message, text, spans)
	if err == nil && tagged {
		message, err = withoutForgeries(message)
	}
	return message, found, err
}

// plain reports, without decoding it, that a JSON text has nothing to mask or remove.
func (r Redaction) plain(doc []byte) bool {
	return !r.PII && r.Secrets.Plain(doc) && !detect.MayHoldTags(doc) && (!r.Formats || !detect.MayHoldCredential(doc))
}

var errFlooded = fmt.Errorf("%w of %d values to mask or remove", mcp.ErrTooLarge, limits.Hits)

func spliced(message *mcp.Message, text []byte, spans []mask.Span) (*mcp.Message, error) {
	if len(spans) == 0 {
		return message, nil
	}
	if mask.Flooded(text, spans) {
		return nil, errFlooded
	}
	edited, err := mcp.Parse(mask.Splice(message.Raw, spans))
	if err != nil { // two keys have become one, and to drop either would change what the server said
		edited, err = mcp.Parse(mask.SpliceApart(message.Raw, spans))
	}
	if err != nil {
		return nil, fmt.Errorf("without its secrets and hidden text, %w", err)
	}
	return edited, nil
}

func removals(matches []detect.Match) []mask.Span {
	spans := make([]mask.Span, len(matches))
	for i, m := range matches {
		spans[i] = mask.Span{Start: m.Start, End: m.End}
	}
	return spans
}

func (r Redaction) recognise(on bool, find func([]byte) []detect.Match, text []byte) []detect.Match {
	if !on {
		return nil
	}
	return slices.DeleteFunc(find(text), func(m detect.Match) bool {
		return slices.Contains(r.Except, m.Name) && m.End < len(text)
	})
}

// find returns what to mask in decoded text. With is still the format's name.
func (r Redaction) find(text []byte) []mask.Span {
	spans := r.Secrets.Find(text)
	for _, m := range append(r.recognise(r.Formats, detect.Credentials, text),
		r.recognise(r.PII, detect.Personal, text)...) {
		spans = append(spans, mask.Span{Start: m.Start, End: m.End, With: m.Name})
	}
	return mask.Merge(spans)
}

// masks returns what to replace in decoded text, and the names of what that is. It sees through the hidden
// spans, and with reveal it masks those too.
func (r Redaction) masks(text []byte, hidden []mask.Span, reveal bool) (spans []mask.Span, names []string) {
	if mask.Flooded(text, hidden) {
		return hidden, nil
	}
	spans = r.find(text)
	if len(hidden) > 0 {
		bare, passed, all := mask.Replace(text, hidden), 0, hidden
		inText := func(at int) int {
			for ; len(hidden) > 0 && hidden[0].Start <= at+passed; hidden = hidden[1:] {
				passed += hidden[0].End - hidden[0].Start
			}
			return at + passed
		}
		for _, span := range r.find(bare) {
			span.Start, span.End = inText(span.Start), inText(span.End-1)+1
			spans = append(spans, span)
		}
		for i := 0; reveal && i < len(all); i++ {
			spans = append(spans, mask.Span{Start: all[i].Start, End: all[i].End, With: "hidden-text"})
		}
		spans = mask.Merge(spans)
	}
	if mask.Flooded(text, spans) {
		return spans, nil
	}
	for i, span := range spans {
		name := span.Secret
		if name == "" {
			name = span.With
			value := text[span.Start:span.End]
			spans[i].With = r.Secrets.Mask(name, value)
			if r.Remember {
				r.Secrets.Remember(r.Server, spans[i].With, value)
			}
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return spans, names
}

func unseen(text []byte) []mask.Span {
	return mask.Merge(removals(append(detect.Tags(text), detect.Controls(text)...)))
}

// Visible is a tool's or prompt's definition, or a server's instructions, without tag characters, bidi overrides
// and terminal escapes. It is nil if that would make another thing of it: by a new name, or a repeated key.
func Visible(definition []byte) []byte {
	text := mask.Strings(definition, nil)
	spans := unseen(text)
	if len(spans) == 0 {
		return definition
	} else if mask.Flooded(text, spans) {
		return nil
	}
	visible := mask.Splice(definition, spans)
	before, after := mcp.Value{Raw: definition}.Object(), mcp.Value{Raw: visible}.Object()
	// The guards have read the item's own keys, and must not find others there now.
	if !jsontext.Value(visible).IsValid(jsontext.AllowInvalidUTF8(true)) ||
		!bytes.Equal(before.Get("name").Raw, after.Get("name").Raw) ||
		!slices.EqualFunc(before.Members, after.Members, func(a, b mcp.Member) bool { return a.Name() == b.Name() }) {
		return nil
	}
	return visible
}

// withoutForgeries keeps a server's message from passing for mcpguard's.
func withoutForgeries(message *mcp.Message) (*mcp.Message, error) {
	var forged []mcp.Edit
	for _, body := range []mcp.Object{message.Result, message.Error, message.Params} {
		forged = append(forged, withoutMarker(body, markerDepth)...)
	}
	message, err := message.Apply(forged...)
	if err != nil {
		return nil, err
	}
	return message.Apply(labelImpostors(message)...)
}

// markerDepth reaches the result._meta or error.data of a finished task inside its own result.
const markerDepth = 2

func withoutMarker(object mcp.Object, depth int) []mcp.Edit {
	edits := object.Without(func(m mcp.Member) bool { return mcp.Resembles(m.Name(), refusal.Key) })
	for _, member := range object.Members {
		if depth > 0 && member.Raw[0] == '{' && slices.ContainsFunc([]string{"meta", "data", "result", "error"},
			func(holder string) bool { return mcp.Resembles(member.Name(), holder) }) {
			edits = append(edits, withoutMarker(member.Object(), depth-1)...)
		}
	}
	return edits
}

// rememberURIs keeps each resource's URI that the spans mask, by what the client sees of it.
func (r Redaction) rememberURIs(text []byte, spans []mask.Span) {
	const key = "\xffuri\xff\xfe" // between gaps, and before a colon
	for at := 0; len(spans) > 0 && !mask.Flooded(text, spans); {
		next := bytes.Index(text[at:], []byte(key))
		if next < 0 {
			return
		}
		for at += next + len(key); at < len(text) && text[at] >= mask.Colon; {
			at++
		}
		end := at + bytes.IndexByte(text[at:], mask.Gap)
		var inside []mask.Span
		for ; len(spans) > 0 && spans[0].End <= end; spans = spans[1:] {
			if s := spans[0]; s.Start >= at {
				inside = append(inside, mask.Span{Start: s.Start - at, End: s.End - at, With: s.With})
			}
		}
		// A URI that is only a mask would let a call ask for the value.
		if len(inside) > 0 && inside[0].Start > 0 {
			r.Secrets.Remember(r.Server, string(mask.Replace(text[at:end], inside)), text[at:end])
		}
	}
}

// RealURI is a request for a resource by the URI that the server gave, if the client saw that masked.
// It takes no `unmask`: only the very same URI goes back, so no value can be moved.
func RealURI(message *mcp.Message, r Redaction) (*mcp.Message, error) {
	if message.Method != mcp.MethodReadResource && message.Method != mcp.MethodSubscribe &&
		message.Method != mcp.MethodUnsubscribe {
		return message, nil
	}
	uri := message.Params.Get("uri")
	masked, _ := uri.Text()
	given := r.Secrets.Value(r.Server, []byte(masked))
	if given == "" || masked[0] == '[' {
		return message, nil
	}
	return message.Apply(uri.Replace(wire.Quote(given)))
}
