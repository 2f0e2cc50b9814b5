package outputschema

import (
	"io"
	"net/mail"
	"net/netip"
	"net/url"
	"regexp"
	"regexp/syntax"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func (m *meeting) text(value string) {
	m.bounds(float64(utf8.RuneCountInString(value)), "minLength", "maxLength")
	pattern, patterned := keyword[string](m, "pattern")
	format, formatted := keyword[string](m, "format")
	formed := patterned || formatted || m.keywords["contentEncoding"] != nil
	if !formed || !m.need(!strings.Contains(value, CutMark), "format") {
		return
	}
	// Later drafts leave formats to the client, which may well hold a mask to one.
	if masked := strings.Contains(value, url.PathEscape(mask.Opening)); formatted && (m.old || masked) {
		fits, known := fitsFormat(format, value)
		m.need(fits || !known && !masked, "format")
	}
	m.need(!patterned || m.matches(pattern, value), "pattern")
}

func fitsFormat(format, text string) (fits, known bool) {
	var err error
	stamp := func() string { return strings.Replace(strings.ToUpper(text), ":60", ":59", 1) } // a leap second
	switch format {
	case "date-time":
		_, err = time.Parse(time.RFC3339, stamp())
	case "date":
		_, err = time.Parse(time.DateOnly, text)
	case "time":
		_, err = time.Parse("15:04:05Z07:00", stamp())
	case "email":
		_, err = mail.ParseAddress("<" + text + ">")
	case "uuid":
		return textutil.IsUUID(text), true
	case "ipv4", "ipv6":
		address, err := netip.ParseAddr(text)
		return err == nil && address.Is4() == (format == "ipv4"), true
	case "uri-template":
	case "uri", "url", "iri", "uri-reference", "iri-reference":
		address, err := url.Parse(text)
		return err == nil && (address.IsAbs() || format != "uri" && format != "iri"), true
	default:
		return false, false
	}
	return err == nil, true
}

// matches is true of a pattern that Go cannot read, such as zod's for an e-mail address.
func (r *run) matches(pattern, text string) bool {
	if !r.spend(1) {
		return false
	}
	compiled, tried := r.patterns[pattern]
	if !tried {
		compiled = r.compile(pattern)
		r.patterns[pattern] = compiled
	}
	if compiled == nil {
		r.guessed = true
		return true
	}
	return compiled.MatchReader(metered{strings.NewReader(text), r})
}

// JavaScript has no such flag, and Go spends milliseconds on each wide range under it.
var ignoresCase = textutil.LazyRegexp(`\(\?[a-zA-Z-]*i`)

func (d *document) compile(pattern string) *regexp.Regexp {
	if len(pattern) > limits.SchemaPattern || ignoresCase().MatchString(pattern) { // parsing cannot be stopped
		return nil
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return nil
	}
	instructions := size(tree)
	if d.instructions+instructions > limits.SchemaPatterns {
		return nil
	}
	d.instructions += instructions
	charge(instructions)
	compiled, _ := regexp.Compile(pattern)
	return compiled
}

// size is about the number of instructions that an expression compiles to.
func size(tree *syntax.Regexp) int {
	total := 1 + len(tree.Rune)
	for _, part := range tree.Sub {
		total += size(part)
	}
	return total * max(1, tree.Min, tree.Max)
}

// metered lets a long match be stopped.
type metered struct {
	text *strings.Reader
	run  *run
}

func (m metered) ReadRune() (r rune, size int, err error) {
	if m.text.Len()%64 < utf8.UTFMax && !m.run.spend(0) {
		return 0, 0, io.EOF
	}
	return m.text.ReadRune()
}
