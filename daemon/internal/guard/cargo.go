package guard

import (
	"bytes"
	"iter"
	"strings"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// Cargo is what a client's message carries.
type Cargo struct {
	Secret               string // the name of a keystore secret
	Credential, Personal string // format names
	Mask                 bool   // one of our masks
	Flooded              bool   // more hidden text than is searched through
}

// Inspect reads the JSON that Searched returns.
func Inspect(arguments []byte, r Redaction) (cargo Cargo) {
	if r.plain(arguments) {
		return Cargo{Mask: mask.Holds(arguments)}
	}
	text := mask.Strings(r.Secrets.QuoteNumbers(arguments), nil)
	tags := removals(detect.Tags(text))
	cargo.Flooded = mask.Flooded(text, tags)
	text = mask.Replace(text, tags)
	cargo.Mask = mask.Holds(text)
	for _, span := range r.Secrets.Find(text) {
		// A stock password is in every other compose file, and to send it tells nothing.
		if !r.Secrets.Admits(span.Secret, r.Server) && !detect.Stock(string(text[span.Start:span.End])) {
			cargo.Secret = span.Secret
			break
		}
	}
	for _, m := range r.recognise(r.Formats, detect.Credentials, text) {
		// an argument named "password" is what its tool is for
		if m.Name != detect.Named || text[m.Start-1] != mask.Gap {
			cargo.Credential = m.Name
			break
		}
	}
	if matches := r.recognise(r.PII, detect.Personal, text); len(matches) > 0 {
		cargo.Personal = matches[0].Name
	}
	return cargo
}

// Unmask puts back the values that were masked in what r.Server sent. With none it returns arguments itself.
func Unmask(arguments []byte, r Redaction) []byte {
	if r.Secrets.Plain(arguments) && !mask.Holds(arguments) {
		return arguments
	}
	return mask.Splice(arguments, r.Secrets.Recall(r.Server, mask.Strings(arguments, nil)))
}

// ForLog masks a call's arguments for the audit log and for dialogs.
func ForLog(arguments []byte, r Redaction) []byte {
	if r.plain(arguments) {
		return r.withoutNamed(arguments)
	}
	r.Remember, arguments = false, r.Secrets.QuoteNumbers(arguments)
	text := mask.Strings(arguments, nil)
	spans, _ := r.masks(text, removals(detect.Tags(text)), false) // tags stay in the log, as evidence
	if mask.Flooded(text, spans) {
		return []byte(mask.TooMany)
	}
	return r.withoutNamed(mask.Splice(arguments, spans))
}

// withoutNamed masks each string or number whose key says that it is a credential, whatever it looks like.
func (r Redaction) withoutNamed(doc []byte) []byte {
	var spans []mask.Span
	for start, end := range namedIn(doc) {
		with := r.Secrets.Mask(detect.Named, bytes.Trim(doc[start:end], `"`))
		spans = append(spans, mask.Span{Start: start, End: end, With: `"` + with + `"`})
		if len(spans) > limits.Hits {
			return []byte(mask.TooMany)
		}
	}
	return mask.Replace(doc, spans)
}

// WithoutNamedIn takes those values of a call's arguments out of a text about the call, where no key gives them away.
func WithoutNamedIn(arguments []byte, text string) string {
	var pairs []string
	for start, end := range namedIn(arguments) {
		if len(pairs) > limits.Hits {
			return ""
		}
		written := string(bytes.Trim(arguments[start:end], `"`))
		value, _ := mcp.Value{Raw: arguments[start:end]}.Text()
		for _, spelt := range []string{written, value, strings.ReplaceAll(textutil.Escape(value), `"`, `\"`)} {
			if spelt != "" {
				pairs = append(pairs, spelt, mask.Opening+detect.Named+"]")
			}
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// namedIn yields the bounds of the values that are named like credentials, and not masked yet.
func namedIn(doc []byte) iter.Seq2[int, int] {
	const space = " \t\r\n"
	return func(yield func(start, end int) bool) {
		for start, end := range stringsOf(doc) {
			rest, isKey := bytes.CutPrefix(bytes.TrimLeft(doc[end:], space), []byte(":"))
			rest = bytes.TrimLeft(rest, space)
			if !isKey || len(rest) == 0 {
				continue
			}
			size := len(rest) - len(bytes.TrimLeft(rest, "0123456789+-.eE"))
			if rest[0] == '"' {
				size = min(wire.StringEnd(rest, 0)+1, len(rest))
			}
			value, at := bytes.Trim(rest[:size], `"`), len(doc)-len(rest)
			masked := bytes.HasPrefix(value, []byte(mask.Opening)) && bytes.IndexByte(value, ']') == len(value)-1
			if !masked && detect.SecretArgument(doc[start+1:end-1], value) && !yield(at, at+size) {
				return
			}
		}
	}
}

// stringsOf yields where each string and key of a JSON text starts and ends, with its quotes.
func stringsOf(doc []byte) iter.Seq2[int, int] {
	return func(yield func(start, end int) bool) {
		for at := 0; at < len(doc); at++ {
			if doc[at] != '"' {
				continue
			}
			start := at
			at = wire.StringEnd(doc, at)
			if at == len(doc) || !yield(start, at+1) {
				return
			}
		}
	}
}
