package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"strconv"
)

// A line is a body, which is a JSON object less its closing brace, and then a seal:
// the SHA-256 of the hash of the line before and of the body.
const (
	sealOpen  = `,"hash":"`
	sealClose = "\"}\n"
	sealBytes = len(sealOpen) + len(digest{}) + len(sealClose)
)

var errNotRecord = errors.New("not a record")

// digest is a SHA-256 in hexadecimal.
type digest [2 * sha256.Size]byte

var (
	origin      = digest(bytes.Repeat([]byte("0"), len(digest{}))) // what the first record follows
	unknownHash = digest(bytes.Repeat([]byte("?"), len(digest{}))) // of a record that is lost
)

// link is a place in the chain.
type link struct {
	seq  uint64
	hash digest
}

func sum(previous digest, body []byte) (next digest) {
	var raw [sha256.Size]byte
	h := sha256.New()
	h.Write(previous[:])
	h.Write(body)
	hex.Encode(next[:], h.Sum(raw[:0]))
	return next
}

// seal ends the line that body begins.
func seal(previous digest, body []byte) ([]byte, digest) {
	hash := sum(previous, body)
	return append(append(append(body, sealOpen...), hash[:]...), sealClose...), hash
}

// unseal splits a line into its body and the hash that it claims.
func unseal(line []byte) (body []byte, hash digest, ok bool) {
	at := len(line) - sealBytes
	if at < 0 || !bytes.HasPrefix(line[at:], []byte(sealOpen)) || !bytes.HasSuffix(line, []byte(sealClose)) {
		return nil, hash, false
	}
	hash = digest(line[at+len(sealOpen):])
	var raw [sha256.Size]byte
	_, err := hex.Decode(raw[:], hash[:])
	return line[:at], hash, err == nil
}

// entry is a line as the chain sees it.
type entry struct {
	link
	body []byte
}

func parseEntry(line []byte) (e entry, ok bool) {
	if e.body, e.hash, ok = unseal(line); !ok {
		return e, false
	}
	_, rest, _ := bytes.Cut(e.body, []byte(`,"seq":`))
	digits, _, _ := bytes.Cut(rest, []byte(","))
	seq, err := strconv.ParseUint(string(digits), 10, 63)
	e.seq = seq
	return e, err == nil && seq > 0
}

func (e entry) follows(previous link) bool {
	return e.seq == previous.seq+1 && sum(previous.hash, e.body) == e.hash
}
