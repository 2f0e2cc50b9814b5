package results

import (
	"math"
	"strconv"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	shortString  = 128 // an id, a date or a cursor is not cut
	extraMembers = 32  // of each object, past the room: a total or a cursor often follows a list
)

// shrink returns the head of a JSON value, of about room bytes unless the schema needs more, or nil
// if no head satisfies the schema. Each string that it cuts ends in mark.
func shrink(raw []byte, room int, mark string, schema mcp.Value) (best []byte) {
	faultsOf := judge(schema, raw)
	s := shrinker{room: room, mark: wire.Quote(mark), least: map[string]int{}}
	for range limits.TrimRounds {
		s.walker, s.out, s.cut, s.marked = walk(raw), nil, false, false
		s.value()
		if len(s.out) >= len(raw) || !s.cut {
			break
		}
		// Some editors show the model nothing but structuredContent.
		if !s.marked && raw[0] == '{' && s.needs() == 0 && (mcp.Value{Raw: s.out}).Object().Get("mcpguard").Raw == nil {
			s.out = append(append(append(s.out[:len(s.out)-1], `,"mcpguard":`...), s.mark...), '}')
		}
		faults, checked := faultsOf(s.out)
		if !checked {
			break
		}
		for _, fault := range faults {
			s.least[place(fault.Path)] = fault.MinItems
			if fault.MinItems == 0 {
				s.least[place(fault.Path)] = math.MaxInt
			}
		}
		if faults == nil {
			best = s.out
			if len(best) <= room || s.room <= 0 {
				break
			}
			s.room -= max(len(best)-room, room/8)
		}
	}
	return best
}

// shrinker copies a value until the room is used, and after that only what keeps its outline.
type shrinker struct {
	walker
	room        int
	mark        []byte
	least       map[string]int // by place: the items, members or bytes that the schema needs
	out         []byte
	cut, marked bool
}

func (s *shrinker) needs() int {
	if len(s.least) == 0 {
		return 0
	}
	return s.least[place(s.path)]
}

func (s *shrinker) value() {
	switch s.PeekKind() {
	case '{':
		s.members('{', '}', extraMembers)
	case '[':
		s.members('[', ']', 0)
	default:
		raw := s.next()
		left := s.room - len(s.out)
		if raw[0] == '"' && len(raw) > max(left, shortString+len(s.mark)) && s.needs() == 0 {
			s.out = append(s.out, headOfString(raw, left-len(s.mark))...)
			raw, s.cut, s.marked = s.mark[1:], true, true
		}
		s.out = append(s.out, raw...)
	}
}

func (s *shrinker) members(opening, closing byte, extra int) {
	s.bracket()
	s.out = append(s.out, opening)
	for i, needed := 0, s.needs(); s.more(); i++ {
		var key []byte
		if opening == '{' {
			key = s.next()
		}
		if i >= needed && (len(s.out) >= s.room || s.marked) {
			extra--
			if extra < 0 {
				s.next()
				s.cut = true
				continue
			}
		}
		if i > 0 {
			s.out = append(s.out, ',')
		}
		name := strconv.Itoa(i)
		if key != nil {
			name, s.out = string(wire.Unquote(key)), append(append(s.out, key...), ':')
		}
		s.under(name, s.value)
	}
	s.bracket()
	s.out = append(s.out, closing)
}
