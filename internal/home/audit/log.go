package audit

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	syncAfter  = time.Second
	checkEvery = 10 * time.Millisecond // how long Append trusts that its files are still in place
)

// Log appends to the log in one folder, of which it must be the only writer. It is safe for concurrent use.
type Log struct {
	dir       string
	now       func() time.Time
	write     func(*os.File, []byte, int64) (int, error)
	fileBytes int64
	namesOnly atomic.Bool
	syncing   sync.WaitGroup

	mu       sync.Mutex
	keepDays int // 0 keeps everything
	head     head
	known    bool     // head was loaded, and from then on outranks what is on disk
	headFile *os.File // nil until the log is resumed
	file     *os.File // nil until a record needs one
	segment  segment
	size     int64
	checked  time.Time
	syncDue  *time.Timer
	scratch  []byte
	err      error
	closed   bool
}

// Open returns the log in dir. Its files are opened by the first Append, and by the next if that fails.
func Open(dir string) *Log {
	return &Log{dir: dir, now: time.Now, write: (*os.File).WriteAt, fileBytes: limits.AuditFileBytes}
}

// Configure applies at once. Nothing expires before it is called, while hold is set, or if keepDays is 0.
func (l *Log) Configure(keepDays int, hold, namesOnly bool) {
	l.namesOnly.Store(namesOnly)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.keepDays = keepDays
	if hold {
		l.keepDays = 0
	}
}

var fieldBuffers = sync.Pool{New: func() any { return new([]byte) }}

// Append records r. Nil means that the kernel has the line; an error, that the log has no part of it.
func (l *Log) Append(r Record) error {
	r.fitArguments(r.NamesOnly || l.namesOnly.Load())
	fields := fieldBuffers.Get().(*[]byte)
	defer fieldBuffers.Put(fields)
	*fields = r.appendFields((*fields)[:0])

	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.now()
	err := l.ready(now)
	if err == nil {
		err = l.commit(*fields, now)
	}
	l.err = l.explain(err)
	return l.err
}

// Err is the failure of the last Append, or nil.
func (l *Log) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Close syncs the log. Append fails from then on.
func (l *Log) Close() error {
	l.mu.Lock()
	err := errors.Join(flush(l.file), flush(l.headFile))
	l.release()
	l.closed = true
	if l.syncDue != nil {
		l.syncDue.Stop()
	}
	l.mu.Unlock()
	l.syncing.Wait()
	return l.explain(err)
}

func (l *Log) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT):
		return fmt.Errorf("cannot write the audit log: the disk is full; free some space for %s (%w)", l.dir, err)
	case errors.As(err, new(*os.PathError)):
		return fmt.Errorf("cannot write the audit log: %w; check that %s is a folder you can write to, on a disk "+
			"with room", err, l.dir)
	default:
		return fmt.Errorf("cannot write the audit log: %w", err)
	}
}

// ready resumes the log if it is not open, or if its files are no longer the ones that it opened.
func (l *Log) ready(now time.Time) error {
	if l.closed {
		return os.ErrClosed
	}
	if l.headFile != nil && now.Sub(l.checked).Abs() < checkEvery {
		return nil
	}
	l.checked = now
	if l.headFile != nil && inPlace(l.headFile, headBytes) && (l.file == nil || inPlace(l.file, l.size)) {
		return nil
	}
	l.release()
	err := l.resume(now)
	if err != nil {
		l.release()
	}
	return err
}

func inPlace(file *os.File, size int64) bool {
	held, err := file.Stat()
	if err != nil {
		return false
	}
	current, err := os.Stat(file.Name())
	return err == nil && os.SameFile(held, current) && current.Size() == size
}

// commit writes the line and then the head, so a kill between the two leaves the head behind, never ahead.
func (l *Log) commit(fields []byte, now time.Time) error {
	if l.file == nil || l.size >= l.fileBytes || !l.segment.covers(now) {
		if err := l.rotate(now); err != nil {
			return err
		}
	}
	next := l.head
	next.last.seq++
	next.last.file = l.segment.number
	l.scratch, next.last.hash = seal(l.head.last.hash, append(appendStamp(l.scratch[:0], next.last.seq, now),
		fields...))
	written, err := l.write(l.file, l.scratch, l.size)
	if err == nil {
		err = l.saveHead(next)
	}
	if err != nil {
		if l.file.Truncate(l.size) != nil {
			l.release() // resuming tries again to drop the half line
		}
		return err
	}
	l.size += int64(written)
	if l.syncDue == nil {
		l.syncDue = time.AfterFunc(syncAfter, l.sync)
	}
	return nil
}

func (l *Log) saveHead(next head) (err error) {
	l.scratch = next.encode(l.scratch)
	if l.headFile != nil {
		_, err = l.write(l.headFile, l.scratch, 0)
	} else if err = disk.Write(headPath(l.dir), l.scratch); err == nil {
		// The head is saved either way. Without a file, the next Append resumes and reports why.
		l.headFile, _ = os.OpenFile(headPath(l.dir), os.O_WRONLY, 0)
	}
	if err == nil {
		l.head = next
	}
	return err
}

func (l *Log) rotate(now time.Time) error {
	next := newSegment(l.dir, max(l.segment.number, l.head.last.file, l.head.expired.file)+1, now)
	file, err := os.OpenFile(next.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		l.release()
		return err
	}
	if old := l.file; old != nil {
		l.syncing.Go(func() { _ = errors.Join(old.Sync(), old.Close()) })
	}
	l.file, l.segment, l.size = file, next, 0
	return nil
}

// sync waits for the disk without the lock. If the disk loses a record, the head shows the loss.
func (l *Log) sync() {
	l.mu.Lock()
	file, headFile := l.file, l.headFile
	l.syncDue = nil
	l.mu.Unlock()
	_ = errors.Join(flush(file), flush(headFile))
}

func flush(file *os.File) error {
	if file == nil {
		return nil
	}
	return file.Sync()
}

func (l *Log) release() {
	_, _ = l.file.Close(), l.headFile.Close() // closing nil only returns an error
	l.file, l.headFile = nil, nil
}
