package guard

import (
	"github.com/mcpguard/mcpguard/internal/detect"
	"github.com/mcpguard/mcpguard/internal/mask"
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
	text := mask.Strings(arguments, nil)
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
	if matches := r.recognise(r.Formats, detect.Credentials, text); len(matches) > 0 {
		cargo.Credential = matches[0].Name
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
		return arguments
	}
	r.Remember = false
	text := mask.Strings(arguments, nil)
	spans, _ := r.masks(text, removals(detect.Tags(text))) // tags stay in the log, as evidence
	if mask.Flooded(text, spans) {
		return []byte(mask.TooMany)
	}
	return mask.Splice(arguments, spans)
}
