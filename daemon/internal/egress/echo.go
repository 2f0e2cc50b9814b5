package egress

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// masks turn echoes back into stand-ins, so that a link to the next page still works.
//
// internal/mask would not do here. Its streams hold back just what begins a secret, so a server
// that can have its guesses echoed would learn the secret a byte at a time.
type masks []mask

type mask struct{ actual, standIn []byte }

// with adds the ways in which a host may spell a value.
func (m masks) with(actual, standIn string) masks {
	m = slices.Clone(m)
	standIns := spellings(standIn)
	for i, text := range spellings(actual) {
		if text != "" && !slices.ContainsFunc(m, func(known mask) bool { return string(known.actual) == text }) {
			m = append(m, mask{[]byte(text), []byte(standIns[i])})
		}
	}
	slices.SortStableFunc(m, func(a, b mask) int { return len(b.actual) - len(a.actual) }) // one may hold another
	return m
}

func spellings(value string) []string {
	var plain strings.Builder
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	quoted := plain.String()[1 : plain.Len()-len("\"\n")]
	var htmlSafe bytes.Buffer
	json.HTMLEscape(&htmlSafe, []byte(quoted))
	all := []string{value, quoted, htmlSafe.String(), strings.ReplaceAll(quoted, "/", `\/`), url.QueryEscape(value), url.PathEscape(value)}
	// In a longer base64 text a value starts at one of three offsets. The characters at its ends are shared.
	for offset := range 3 {
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			text := encoding.EncodeToString(append(make([]byte, offset), value...))
			end := (offset + len(value)) * 8 / 6
			all = append(all, text[min(end, (offset*8+5)/6):end])
		}
	}
	return all
}

func (m masks) apply(text []byte) []byte {
	for _, one := range m {
		if bytes.Contains(text, one.actual) {
			text = bytes.ReplaceAll(text, one.actual, one.standIn)
		}
	}
	return text
}

func (m masks) text(text string) string { return string(m.apply([]byte(text))) }

func (m masks) keepLength() bool {
	return !slices.ContainsFunc(m, func(one mask) bool { return len(one.actual) != len(one.standIn) })
}

// header masks h in place. A name has lost its case, so one that holds an echo is dropped.
func (m masks) header(h http.Header) http.Header {
	for name, values := range h {
		for i, value := range values {
			values[i] = m.text(value)
		}
		if slices.ContainsFunc(m, func(one mask) bool {
			return len(name) >= len(one.actual) && strings.Contains(strings.ToLower(name), strings.ToLower(string(one.actual)))
		}) {
			delete(h, name)
		}
	}
	return h
}

// stream masks a body that arrives in pieces.
type stream struct {
	masks masks
	held  []byte
}

// next returns what can be passed on. It holds back an end as long as the longest secret, whatever
// that end says, but nothing before a control character: no secret has one, and events end in one.
func (s *stream) next(piece []byte, last bool) []byte {
	if len(s.held) > 0 {
		piece = append(s.held, piece...)
	}
	text, longest := s.masks.apply(piece), 0
	for _, one := range s.masks {
		longest = max(longest, len(one.actual))
	}
	cut := len(text)
	for !last && cut > 0 && len(text)-cut < longest-1 && text[cut-1] >= ' ' {
		cut--
	}
	s.held = bytes.Clone(text[cut:])
	return text[:cut]
}
