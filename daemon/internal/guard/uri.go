package guard

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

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
	if message.Method != mcp.MethodReadResource && message.Method != mcp.MethodSubscribe && message.Method != mcp.MethodUnsubscribe {
		return message, nil
	}
	uri := message.Params.Get("uri")
	masked, _ := uri.Text()
	given := r.Secrets.Value(r.Server, []byte(masked))
	if given == "" || masked[0] == '[' {
		return message, nil
	}
	quoted, _ := jsontext.AppendQuote(nil, given)
	return message.Apply(uri.Replace(quoted))
}
