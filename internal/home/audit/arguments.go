package audit

import (
	"bytes"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
)

// leastValue is the room that a key must leave for its value to be worth keeping.
const leastValue = 16

type member struct{ key, value []byte }

// fitArguments makes the arguments valid JSON of bounded size, and notes what that cost.
func (r *Record) fitArguments(namesOnly bool) {
	if namesOnly {
		r.Why = "" // it may quote a value
	}
	given := r.Arguments
	r.Cut, r.Shortened, r.NamesOnly = "", nil, namesOnly && len(given) > 0
	if len(given) == 0 || !namesOnly && len(given) <= limits.AuditArgumentBytes && valid(given) {
		return
	}
	members, room, all := split(given)
	share := fairShare(members, room)
	fitted := []byte{'{'}
	for i, m := range members {
		if i > 0 {
			fitted = append(fitted, ',')
		}
		fitted = append(append(fitted, m.key...), ':')
		switch {
		case namesOnly:
			fitted = append(fitted, "null"...)
		case len(m.value) <= share:
			fitted = append(fitted, m.value...)
		default:
			fitted = appendStart(fitted, m.value, share)
			key, _ := jsontext.AppendUnquote(nil, m.key) // a broken key fails the check below
			r.Cut, r.Shortened = CutValues, append(r.Shortened, string(key))
		}
	}
	r.Arguments = append(fitted, '}') //nolint:gocritic // fitted is not used again
	if !all {
		r.Cut = CutKeys
	}
	if !valid(r.Arguments) || !all && len(members) == 0 {
		r.Arguments, r.Cut, r.Shortened = nil, CutKeys, nil
	}
}

func valid(value []byte) bool { return jsontext.Value(value).IsValid(lenient) }

// split returns the members of an object whose keys fit, and the room left for their values.
// It only finds where values end: a decoder would validate megabytes that are about to be dropped.
func split(object []byte) (members []member, room int, all bool) {
	room = limits.AuditArgumentBytes - len("{}")
	rest, ok := bytes.CutPrefix(bytes.TrimSpace(object), []byte("{"))
	if !ok {
		return nil, room, false
	}
	if string(bytes.TrimSpace(rest)) == "}" {
		return nil, room, true
	}
	all = true
	for {
		var m member
		var after byte
		m.key, after, rest = cutValue(rest)
		if after != ':' {
			return members, room, false
		}
		m.value, after, rest = cutValue(rest)
		cost := len(m.key) + len(":,")
		switch {
		case len(m.key) > limits.AuditNameBytes:
			all = false
		case room-cost < (len(members)+1)*leastValue:
			return members, room, false
		default:
			members, room = append(members, m), room-cost
		}
		if after != ',' {
			return members, room, all && after == '}' && len(rest) == 0
		}
	}
}

// cutValue cuts text around the punctuation that follows its first value.
func cutValue(text []byte) (value []byte, after byte, rest []byte) {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; c {
		case '"':
			i = wire.StringEnd(text, i)
		case '{', '[':
			depth++
		case '}', ']', ',', ':':
			if depth == 0 {
				return bytes.TrimSpace(text[:i]), c, text[i+1:]
			}
			if c == '}' || c == ']' {
				depth--
			}
		}
	}
	return text, 0, nil
}

// fairShare is the size to cut values to, such that short ones stay whole and long ones share the rest.
func fairShare(members []member, room int) int {
	sizes := make([]int, len(members))
	for i, m := range members {
		sizes[i] = len(m.value)
	}
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := room / (len(sizes) - i); size > share {
			return share
		}
		room -= size
	}
	return limits.AuditArgumentBytes
}

// appendStart writes a string of at most size bytes: the start of value if that is a string,
// and otherwise the start of its JSON text.
func appendStart(b, value []byte, size int) []byte {
	if value[0] != '"' {
		value = appendString(nil, string(value[:size]), size)
	}
	end := 1
	for {
		_, written := wire.Character(value[end:]) // strict readers refuse half of a surrogate pair
		next := end + written
		if next > size-len(ellipsis+`"`) {
			return append(append(b, value[:end]...), ellipsis+`"`...)
		}
		end = next
	}
}
