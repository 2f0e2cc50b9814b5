package mask

// Base64 and hex are found across lines of shortestLine.
// That of every Distinctive value has shortestWrapped characters.
const shortestWrapped, shortestLine = 10, 40

const longestBreak = 32 // with the next line's indent

// clue is a part of a needle that the sieve looks for.
type clue struct {
	*needle
	skipped int  // of the needle's bytes, before the part
	quoted  bool // the needle is another's as JSON spells it, and counts only in JSON that was not decoded
}

// match returns where the needle stands if the clue is at text[at], or zeros.
func (c clue) match(text []byte, at int) (start, end int) {
	if !c.wraps {
		if hasPrefix(text[at:], c.text) {
			return at, at + len(c.text)
		}
		return 0, 0
	}
	start, end = at, at
	for i := c.skipped; i < len(c.text); i, end = i+1, end+1 {
		for most := end + longestBreak; i > c.skipped && end < most && inBreak(text, end); {
			end++
		}
		if end >= len(text) || text[end] != c.text[i] {
			return 0, 0
		}
	}
	for i := c.skipped - 1; i >= 0; i, start = i-1, start-1 {
		for least := start - longestBreak; start > least && inBreak(text, start-1); {
			start--
		}
		if start == 0 || text[start-1] != c.text[i] {
			return 0, 0
		}
	}
	return start, end
}

// inBreak reports whether text[at] is space, or part of an escaped line break.
func inBreak(text []byte, at int) bool {
	if at < 0 || at >= len(text) {
		return false
	}
	c := text[at]
	return c <= ' ' || c == '\\' || at > 0 && text[at-1] == '\\' && (c == 'n' || c == 'r' || c == 't')
}
