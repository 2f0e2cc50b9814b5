package audit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"
)

// Reader reads records in the order they were written. It changes nothing on disk and checks no hash.
type Reader struct {
	Dir    string
	Filter Filter
	// Brief lets Read leave out a record's why, event, detail and arguments, which take most of the time to read.
	Brief bool
	// Skipped counts the lines that Read passed over because they are not records.
	Skipped int

	file   uint64
	offset int64
	newer  error

	skimmer                skimmer
	tools, agents, folders verdicts
}

// Recent returns the newest records from since on, at most limit of them, oldest first.
func Recent(dir string, since time.Time, limit int) (records []Record, err error) {
	reader := Reader{Dir: dir, Filter: Filter{Since: since}}
	err = reader.ReadLast(limit, func(r Record) error {
		records = append(records, r)
		return nil
	})
	return records, err
}

// ReadLast calls emit for the last count matching records, and for no more if others are written meanwhile.
func (r *Reader) ReadLast(count int, emit func(Record) error) error {
	if err := r.SeekLast(count); err != nil {
		return err
	}
	return r.Read(func(record Record) error {
		if count--; count < 0 {
			return nil
		}
		return emit(record)
	})
}

// files leaves out what has expired but is not deleted yet, because Verify does not vouch for it.
func (r *Reader) files() ([]segment, error) {
	h, _, err := readHead(r.Dir)
	if err != nil {
		return nil, unreadable(err)
	}
	files, err := segments(r.Dir, h.expired.file)
	return files, unreadable(err)
}

func (r *Reader) wants(file segment) bool { return r.Filter.overlaps(file.day, file.day.Add(day)) }

// read decodes a line in full only if it must.
func (r *Reader) read(line []byte, brief bool) (record Record, wanted bool, err error) {
	if record, ok := r.skimmer.skim(line); ok {
		wanted = r.matches(&record)
		if brief || !wanted {
			return record, wanted, nil
		}
	}
	record, err = decode(line)
	return record, err == nil && r.matches(&record), err
}

// SeekLast makes Read begin with the last count matching records. It reads back only as far as they go.
func (r *Reader) SeekLast(count int) error {
	files, err := r.files()
	if err != nil {
		return err
	}
	placed := false
	for _, file := range slices.Backward(files) {
		if !r.wants(file) {
			continue
		}
		err := file.backward(func(line []byte, offset int64) bool {
			if unfinished(line) {
				return true
			}
			if !placed {
				r.file, r.offset, placed = file.number, offset+int64(len(line)), true
			}
			// Read need not pass again over the lines before the oldest that it will report.
			if _, wanted, err := r.read(line, true); count > 0 && (wanted || err != nil) {
				r.file, r.offset = file.number, offset
				if wanted {
					count--
				}
			}
			return count > 0
		})
		if err = unreadable(err); err != nil || placed && count <= 0 {
			return err
		}
	}
	return nil
}

// Read calls emit for each matching record written so far that it has not been called for.
func (r *Reader) Read(emit func(Record) error) error {
	// Listing comes first: a file that has a successor is complete, so nothing is missed on leaving it.
	files, err := r.files()
	if err != nil {
		return err
	}
	if len(files) == 0 || files[len(files)-1].number < r.file {
		r.file, r.offset = 0, 0 // the log was removed, and may begin again
	}
	for _, file := range files {
		if file.number < r.file {
			continue
		}
		if file.number > r.file {
			r.file, r.offset = file.number, 0
		}
		if r.wants(file) {
			if err := r.readFile(file, emit); err != nil {
				return err
			}
		}
	}
	return r.newer
}

func (r *Reader) readFile(file segment, emit func(Record) error) (failed error) {
	if info, err := os.Stat(file.path); err == nil && info.Size() < r.offset {
		r.offset = 0 // cut or replaced
	}
	err := file.forward(r.offset, func(line []byte, offset int64) bool {
		if unfinished(line) {
			return false
		}
		r.offset = offset + int64(len(line))
		switch record, wanted, err := r.read(line, r.Brief); {
		case errors.Is(err, errNotRecord):
			r.Skipped++
		case err != nil:
			r.newer = fmt.Errorf("%s has records %w", file.path, err)
		case wanted:
			failed = emit(record)
		}
		return failed == nil
	})
	return errors.Join(failed, unreadable(err))
}

// Follow reads until ctx ends, and calls idle each time that it has caught up.
func (r *Reader) Follow(ctx context.Context, emit func(Record) error, idle func() error) error {
	for {
		if err := errors.Join(r.Read(emit), idle()); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// unreadable passes over a file that expired after it was listed.
func unreadable(err error) error {
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return fmt.Errorf("cannot read the audit log: %w", err)
}
