package wire

import "bytes"

// StringEnd is the offset of the quote that closes the one at raw[at], or len(raw).
func StringEnd(raw []byte, at int) int {
	for {
		next := bytes.IndexByte(raw[at+1:], '"')
		if next < 0 {
			return len(raw)
		}
		at += 1 + next
		slashes := 0
		for raw[at-1-slashes] == '\\' {
			slashes++
		}
		if slashes%2 == 0 {
			return at
		}
	}
}
