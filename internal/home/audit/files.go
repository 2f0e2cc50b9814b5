package audit

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// lineBytes is more than any line that Append writes. Readers get a longer one in pieces, none of them a record.
const lineBytes = 128 << 10

const day = 24 * time.Hour

// segment is one file of the log. Its number orders it, because the clock can step back.
type segment struct {
	path   string
	number uint64
	day    time.Time // in UTC, of every record in it
}

func newSegment(dir string, number uint64, at time.Time) segment {
	at = at.UTC().Truncate(day)
	return segment{filepath.Join(dir, fmt.Sprintf("%08d-%s.jsonl", number, at.Format(time.DateOnly))), number, at}
}

func (s segment) covers(at time.Time) bool { return !at.Before(s.day) && at.Before(s.day.Add(day)) }

// segments lists the files numbered above after, oldest first.
func segments(dir string, after uint64) ([]segment, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var found []segment
	for _, entry := range entries {
		digits, date, _ := strings.Cut(strings.TrimSuffix(entry.Name(), ".jsonl"), "-")
		number, _ := strconv.ParseUint(digits, 10, 63)
		at, _ := time.Parse(time.DateOnly, date)
		if s := newSegment(dir, number, at); number > after && filepath.Base(s.path) == entry.Name() && !entry.IsDir() {
			found = append(found, s)
		}
	}
	slices.SortStableFunc(found, func(a, b segment) int { return cmp.Compare(a.number, b.number) })
	return found, nil
}

// visitor is given a line with its newline, if it has one, and says whether to go on.
// The line is valid only during the call.
type visitor func(line []byte, offset int64) bool

// forward visits the lines from offset on.
func (s segment) forward(offset int64, visit visitor) error {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	if _, err := file.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	reader := bufio.NewReaderSize(file, lineBytes)
	for {
		line, err := reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return err
		}
		if len(line) == 0 || !visit(line, offset) || errors.Is(err, io.EOF) {
			return nil
		}
		offset += int64(len(line))
	}
}

// backward visits the lines from the last to the first.
func (s segment) backward(visit visitor) error {
	file, err := os.Open(s.path)
	if err != nil {
		return err
	}
	defer file.Close()
	end, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	buffer := make([]byte, min(end, lineBytes))
	for end > 0 {
		start := max(0, end-lineBytes)
		n, err := file.ReadAt(buffer[:end-start], start)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		block := buffer[:n]
		for len(block) > 0 {
			at := bytes.LastIndexByte(block[:len(block)-1], '\n') + 1
			if at == 0 && start > 0 && len(block) < n {
				break // the line begins in the next block
			}
			if !visit(block[at:], start+int64(at)) {
				return nil
			}
			block = block[:at]
		}
		end = start + int64(len(block))
	}
	return nil
}

// unfinished reports whether line is the end of a file that is being written, or was when its writer died.
func unfinished(line []byte) bool { return line[len(line)-1] != '\n' && len(line) < lineBytes }

// Expire deletes the oldest files whose records are all more than the configured days old.
func (l *Log) Expire() error {
	l.mu.Lock()
	old, err := l.retire(l.now())
	l.mu.Unlock()
	for _, file := range old {
		if err == nil {
			err = os.Remove(file.path)
		}
	}
	if err != nil {
		return fmt.Errorf("cannot expire old audit files: %w", err)
	}
	return nil
}

// retire moves the chain's start past the files that are due, and returns every file before it.
// The head goes first: after a crash, a file left over is harmless and one missing would not be.
func (l *Log) retire(now time.Time) ([]segment, error) {
	if l.keepDays <= 0 {
		return nil, nil
	}
	files, err := segments(l.dir, 0)
	if err != nil || len(files) == 0 {
		return nil, err
	}
	if err := l.ready(now); err != nil {
		return nil, err
	}
	const century = 36_500 // more would overflow a Duration
	cutoff := now.Add(-time.Duration(min(l.keepDays, century)) * day)
	next, count := l.head, 0
	for i, file := range files {
		if file.number <= l.head.expired.file {
			count = i + 1
			continue
		}
		if file.day.After(now) {
			continue // written under a wrong clock: it goes when a later file does
		}
		if file.day.Add(day).After(cutoff) {
			break
		}
		last, at, err := file.lastRecord()
		if err != nil {
			return nil, err
		}
		if at.After(cutoff) {
			break // renamed to look old
		}
		if last.seq > 0 {
			next.expired.link = last.link
		}
		next.expired.file, count = file.number, i+1
	}
	if next == l.head {
		return files[:count], nil
	}
	if next.expired.file >= next.last.file {
		next.expired.link = next.last.link
	}
	if err := l.saveHead(next); err != nil {
		return nil, err
	}
	if l.segment.number <= next.expired.file {
		_ = l.file.Close()
		l.file = nil
	}
	return files[:count], flush(l.headFile)
}
