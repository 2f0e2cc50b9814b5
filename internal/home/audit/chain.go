package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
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
	e.body, e.hash, ok = unseal(line)
	if !ok {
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

// head says where the chain begins and ends, which the chain cannot say for itself.
type head struct {
	expired, last mark
}

// mark is a record and the number of its file.
type mark struct {
	link
	file uint64
}

// headBytes is fixed and within one sector, so a write in place needs no new room and a crash cannot tear it.
const headBytes = 384

var (
	emptyHead      = head{mark{link: link{hash: origin}}, mark{link: link{hash: origin}}}
	errHeadMissing = errors.New("the chain's head was deleted")
	errHeadDamaged = errors.New("the chain's head was changed")
)

// headPath is outside the folder, so that removing the whole folder shows. It is not beside the
// config, where each write would wake the config's watcher.
func headPath(dir string) string { return filepath.Join(dir, "..", "state", "audit.head") }

const checkKey = `,"check":`

func (h *head) encode(b []byte) []byte {
	b = strconv.AppendInt(append(b[:0], linePrefix...), format, 10)
	b = h.expired.append(append(b, `,"expired":`...))
	b = h.last.append(append(b, `,"last":`...))
	return appendCheck(b)
}

func appendCheck(b []byte) []byte {
	b = append(strconv.AppendUint(append(b, checkKey...), uint64(crc32.ChecksumIEEE(b)), 10), '}')
	for len(b) < headBytes-1 {
		b = append(b, ' ')
	}
	return append(b, '\n')
}

func (m *mark) append(b []byte) []byte {
	b = strconv.AppendUint(append(b, `{"file":`...), m.file, 10)
	b = strconv.AppendUint(append(b, `,"seq":`...), m.seq, 10)
	return append(append(append(b, `,"hash":"`...), m.hash[:]...), `"}`...)
}

func decodeHead(data []byte) (head, error) {
	type storedMark struct {
		File uint64 `json:"file"`
		Seq  uint64 `json:"seq"`
		Hash string `json:"hash"`
	}
	var stored struct {
		Version int        `json:"v"`
		Expired storedMark `json:"expired"`
		Last    storedMark `json:"last"`
	}
	body, _, _ := bytes.Cut(data, []byte(checkKey))
	if !bytes.Equal(appendCheck(bytes.Clone(body)), data) {
		return emptyHead, errHeadDamaged
	}
	err := json.Unmarshal(data, &stored)
	if stored.Version > format {
		return emptyHead, newerError(stored.Version)
	}
	if err != nil || len(stored.Expired.Hash) != len(digest{}) || len(stored.Last.Hash) != len(digest{}) {
		return emptyHead, errHeadDamaged
	}
	convert := func(m storedMark) mark { return mark{link{m.Seq, digest([]byte(m.Hash))}, m.File} }
	return head{convert(stored.Expired), convert(stored.Last)}, nil
}

// readHead tells a head that is lost, which is a finding, from one that cannot be read, which is a failure.
func readHead(dir string) (h head, lost, err error) {
	file, err := os.Open(headPath(dir))
	if errors.Is(err, fs.ErrNotExist) {
		return emptyHead, errHeadMissing, nil
	} else if err != nil {
		return emptyHead, nil, err
	}
	defer file.Close()
	// A read can overlap the daemon's write and see part of each head.
	for range 10 {
		data, err := io.ReadAll(io.NewSectionReader(file, 0, 16*headBytes))
		if err != nil {
			return emptyHead, nil, err
		}
		h, err = decodeHead(data)
		if err == nil {
			return h, nil, nil
		} else if !errors.Is(err, errHeadDamaged) {
			return h, nil, fmt.Errorf("%s is %w", file.Name(), err)
		}
		time.Sleep(100 * time.Microsecond)
	}
	return emptyHead, errHeadDamaged, nil
}
