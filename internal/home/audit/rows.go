package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Row is a call, or an event that belongs to none. A call has the place, the time and the arguments of its first
// record, and the outcome of its last: Sent means that no end was recorded. A Filter judges a row by those.
type Row struct {
	Record
	Forwarded bool     // its first record is Sent
	Notes     []Record // the call's events, such as "masked"
}

// IsCall is false for an event, and for a refused message that called nothing.
func (r *Record) IsCall() bool { return r.Outcome != "" && r.Event == "" }

// follows tells the later records of a call from its first. Numbers alone cannot: they begin again when a session
// moves to another daemon.
func (r *Record) follows() bool {
	return r.Call != 0 && (r.Outcome == "" || r.Duration > 0 && r.Outcome != Joined)
}

type callID struct {
	session string
	call    uint64
}

func (r *Record) id() callID { return callID{r.Session, r.Call} }

// join adds what came later in the same call.
func (r *Row) join(later *Row) {
	r.Notes = append(r.Notes, later.Notes...)
	if later.Outcome != "" {
		r.Outcome, r.Reason, r.Duration, r.Why = later.Outcome, later.Reason, later.Duration, cmp.Or(later.Why, r.Why)
	}
}

func rowOf(record Record) Row {
	if record.Outcome == "" && record.Call != 0 {
		return Row{Record: record, Notes: []Record{record}}
	}
	return Row{Record: record, Forwarded: record.Outcome == Sent}
}

// Rows gives visit the matching rows, the latest to begin first, until it returns false. It reads back only as far
// as that. A row is good until visit returns. With Brief, a call that was sent lacks its arguments.
func (r *Reader) Rows(visit func(*Row) bool) error {
	files, err := r.files()
	if err != nil {
		return err
	}
	walk := rowWalk{Reader: r, visit: visit, ends: map[callID]Row{}}
	r.file, r.offset = 0, 0
	for _, file := range slices.Backward(files) {
		if !r.Filter.overlaps(file.day.Add(-day), file.day.Add(day)) { // a call may end on the next day
			continue
		}
		err := file.backward(func(line []byte, offset int64) bool {
			if unfinished(line) {
				return true
			}
			if r.offset == 0 {
				r.file, r.offset = file.number, offset+int64(len(line))
			}
			if err := walk.step(line); errors.Is(err, errNotRecord) {
				r.Skipped++
			} else if err != nil {
				r.newer = fmt.Errorf("%s has records %w", file.path, err)
			}
			return !walk.done
		})
		if err = unreadable(err); err != nil || walk.done {
			return cmp.Or(err, r.newer)
		}
	}
	if r.Filter.Since.IsZero() { // these began in a file that has expired
		for _, end := range slices.SortedFunc(maps.Values(walk.ends), func(a, b Row) int { return bySeq(b, a) }) {
			walk.offer(&end)
		}
	}
	return r.newer
}

func bySeq(a, b Row) int { return cmp.Compare(a.Seq, b.Seq) }

// rowWalk meets the end of a call before its beginning.
type rowWalk struct {
	*Reader
	visit func(*Row) bool
	ends  map[callID]Row
	row   Row // in hand
	done  bool
}

func (w *rowWalk) step(line []byte) (err error) {
	record, skimmed := w.skimmer.skim(line)
	if !skimmed {
		if record, err = decode(line); err != nil {
			return err
		}
	}
	if !w.concerns(&record) {
		return nil
	}
	end, ended := w.ends[record.id()]
	// Most lines are a plain success, or belong to a row that will not be shown.
	bare := record.Outcome == OK && record.follows() || record.Outcome == Sent && w.Brief
	wanted := w.Filter.takes(cmp.Or(end.Outcome, record.Outcome)) && (record.follows() ||
		w.Filter.overlaps(record.Time, record.Time))
	if skimmed && !bare && wanted {
		if record, err = decode(line); err != nil {
			return err
		}
	}
	w.row = rowOf(record)
	if ended {
		w.row.join(&end)
	}
	if record.follows() {
		w.ends[record.id()] = w.row
		return nil
	}
	delete(w.ends, record.id())
	w.offer(&w.row)
	return nil
}

func (w *rowWalk) offer(row *Row) {
	if !w.done && w.Filter.takes(row.Outcome) && w.Filter.overlaps(row.Time, row.Time) {
		w.done = !w.visit(row)
	}
}

// LastRows returns the newest matching rows, oldest first, and whether there may be older ones.
func (r *Reader) LastRows(count int) (rows []Row, more bool, err error) {
	err = r.Rows(func(row *Row) bool {
		if len(rows) < count {
			rows = append(rows, *row)
		}
		more = len(rows) >= count
		return !more
	})
	slices.SortFunc(rows, bySeq)
	return rows, more, err
}

// FollowRows goes on from where LastRows, which returned shown, found the log's end. It emits each call as it ends.
func (r *Reader) FollowRows(ctx context.Context, shown []Row, emit func(*Row), idle func() error) error {
	open := map[callID]Row{}
	for _, row := range shown {
		if row.Outcome == Sent {
			open[row.id()] = row
		}
	}
	filter := r.Filter
	r.Filter.Outcomes = nil
	return r.Follow(ctx, func(record Record) error {
		row := rowOf(record)
		if first, begun := open[record.id()]; begun && record.follows() {
			first.join(&row)
			row = first
		}
		if row.Outcome == Sent {
			open[record.id()] = row
			return nil
		}
		if delete(open, record.id()); filter.takes(row.Outcome) {
			emit(&row)
		}
		return nil
	}, idle)
}
