package audit

import (
	"fmt"
	"os"
	"time"
)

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
