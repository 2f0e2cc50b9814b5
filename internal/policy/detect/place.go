package detect

import (
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var (
	// A call names its document, so that is no secret, however random.
	documentName = textutil.LazyRegexp(`(^|_)((file|sheet|spreadsheet|doc|document|board|issue)_key|` +
		`(figma_file|sheet|spreadsheet|doc|document|board|page|database|calendar|drive)(_id)?)$`)
	documentLink = textutil.LazyRegexp(`(?i)://([\w-]+\.)*((docs|drive)\.google\.com/(\S*/)?(d|folders)|` +
		`figma\.com/(file|design|board|proto)|notion\.(so|site)(/[^/]*)?)/$`)
	lastName     = textutil.LazyRegexp(`([\w.-]+)["']?[=: ]+["']?((?i:bearer|basic|token|bot) )?$`)
	passwordNext = textutil.LazyRegexp(`://[^/@\s]*:$`)
)

func nameBefore(before string) string {
	if m := lastName().FindStringSubmatch(before); m != nil {
		return strings.TrimLeft(m[1], "-")
	}
	return ""
}

// Document reports whether a value is the id of a file, a spreadsheet or the like, by the text before it
// in a server's definition, such as "FIGMA_FILE_KEY=".
func Document(before, value string) bool {
	return (documentName().MatchString(snakeCase(nameBefore(before))) || documentLink().MatchString(before)) &&
		tokenText().MatchString(value) && Formats([]byte(value)) == nil
}

// Certain reports whether a value is a credential by its format or by the text before it, and not only by
// its randomness, which an id has too.
func Certain(before, value string) bool {
	return CredentialName(nameBefore(before)) || passwordNext().MatchString(before) || Formats([]byte(value)) != nil
}

// Given returns the credentials that a variable, a header, an argument or a URL holds under a secret's name.
// spans are what InVariable, InHeader, InArgs or InURL found in text, and before is what leads up to text.
func Given(before, text string, spans []Span) (labels, values []string) {
	for _, span := range spans {
		lead, value := before+text[:span.Start], text[span.Start:span.End]
		if span.InURL {
			value = unescaped(value)
		}
		anyKey := strings.HasSuffix(snakeCase(span.Label), "key") && !secretKey().MatchString(snakeCase(span.Label))
		if Certain(lead, value) && !samplePassword(value) && (!anyKey || random(value)) {
			labels, values = append(labels, span.Label), append(values, value)
		}
	}
	return labels, values
}

// secretKey tells the keys that open something from those that find something, as in a cache or a map.
var secretKey = textutil.LazyRegexp(`(api|access|secret|private|account|encryption|signing|master|license|app|auth|service|` +
	`admin|role|subscription)_?key$`)
