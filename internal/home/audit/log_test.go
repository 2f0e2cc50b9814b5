package audit

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// fixture is a log with a clock that the test moves.
type fixture struct {
	*Log
	t     testing.TB
	clock time.Time
}

var call = Record{
	Session: "s1", Agent: "editor", Client: "claude-code", Server: "github", Tool: "get_issue", Call: 7,
	Arguments: []byte(`{"owner":"acme","repo":"widgets","issue_number":42}`), Outcome: Sent,
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFixture writes four records a day.
func newFixture(t testing.TB, days int) *fixture {
	f := &fixture{Log: Open(filepath.Join(t.TempDir(), "audit")), t: t, clock: time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)}
	f.restart()
	t.Cleanup(func() { _ = f.Close() })
	for range days {
		f.clock = f.clock.Add(day)
		f.add(4)
	}
	return f
}

func (f *fixture) restart() {
	must(f.t, f.Close())
	f.Log = Open(f.dir)
	f.now = func() time.Time { return f.clock }
}

func (f *fixture) add(count int) {
	f.t.Helper()
	for range count {
		f.clock = f.clock.Add(time.Second)
		must(f.t, f.Append(call))
	}
}

func (f *fixture) paths() []string {
	paths, err := filepath.Glob(filepath.Join(f.dir, "*.jsonl"))
	must(f.t, err)
	return paths
}

func (f *fixture) read(path string) []byte {
	data, err := os.ReadFile(path)
	must(f.t, err)
	return data
}

func (f *fixture) put(path string, data []byte) { must(f.t, os.WriteFile(path, data, 0o600)) }

func (f *fixture) edit(file int, change func(lines [][]byte) [][]byte) {
	path := f.paths()[file]
	f.put(path, bytes.Join(change(slices.Collect(bytes.Lines(f.read(path)))), nil))
}

func (f *fixture) verify() Report {
	f.t.Helper()
	report, err := Verify(f.dir)
	must(f.t, err)
	return report
}

func (f *fixture) intact(records int) Report {
	f.t.Helper()
	report := f.verify()
	if !report.OK || report.Records != records {
		f.t.Fatalf("want %d intact records, got %+v", records, report)
	}
	return report
}

func (f *fixture) last() Record {
	f.t.Helper()
	records, err := Recent(f.dir, time.Time{}, 1)
	if err != nil || len(records) != 1 {
		f.t.Fatal(records, err)
	}
	return records[0]
}

func TestRoundTrip(t *testing.T) {
	f := newFixture(t, 0)
	want := call
	want.Duration, want.Reason, want.Event, want.Detail = 1234*time.Microsecond, "rule", "e", "é \x1b\"\\\u202e\U000e0041"
	must(t, f.Append(want))
	want.Seq, want.Time = 1, f.clock
	if got := f.last(); !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
	for _, path := range append(f.paths(), headPath(f.dir)) {
		if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
			t.Fatal(info, err)
		}
	}
	must(t, f.Close())
	if err := f.Append(call); !errors.Is(err, os.ErrClosed) {
		t.Fatal(err)
	}
}

func TestFullDisk(t *testing.T) {
	for _, full := range []string{".jsonl", ".head"} {
		f := newFixture(t, 1)
		before := f.read(f.paths()[0])
		f.write = func(file *os.File, data []byte, at int64) (int, error) {
			if !strings.HasSuffix(file.Name(), full) {
				return file.WriteAt(data, at)
			}
			n, _ := file.WriteAt(data[:6], at)
			return n, syscall.ENOSPC
		}
		if err := f.Append(call); err == nil || !strings.Contains(err.Error(), "disk is full") || !errors.Is(f.Err(), err) {
			t.Fatal(err, f.Err())
		}
		if !bytes.Equal(f.read(f.paths()[0]), before) {
			t.Fatal("part of a refused record stayed")
		}
		f.write = (*os.File).WriteAt
		f.add(1)
		must(t, f.Err())
		f.intact(5)
	}
}

func TestOpenIsTriedAgain(t *testing.T) {
	f := newFixture(t, 0)
	f.put(f.dir, nil)
	if f.Append(call) == nil {
		t.Fatal("recorded without a folder")
	}
	must(t, os.Remove(f.dir))
	f.add(1)
	f.intact(1)
}

func TestFilesReplacedByCopiesAreTakenUp(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("open files cannot be replaced")
	}
	f := newFixture(t, 1)
	for _, path := range []string{f.paths()[0], headPath(f.dir)} {
		f.put(path+".new", f.read(path))
		must(t, os.Rename(path+".new", path))
		f.add(1)
	}
	f.intact(6)
	f.edit(0, func(l [][]byte) [][]byte { return l[:5] })
	if f.verify().OK {
		t.Fatal("the head on disk was left behind")
	}
}

func TestExpiry(t *testing.T) {
	f := newFixture(t, 5)
	expire := func(files int) {
		t.Helper()
		must(t, f.Expire())
		if len(f.paths()) != files {
			t.Fatalf("want %d files, got %v", files, f.paths())
		}
		f.intact(4 * files)
	}
	expire(5)
	f.Configure(2, true, false)
	expire(5)
	oldest := f.paths()[0]
	content := f.read(oldest)
	f.Configure(2, false, false)
	expire(3)
	f.put(oldest, content) // as a crash before the removal leaves it
	f.intact(12)
	expire(3)
	f.clock = f.clock.Add(9 * day)
	expire(0)
	f.restart()
	f.add(1)
	if report := f.intact(1); report.Expired != 20 || report.LastSeq != 21 {
		t.Fatalf("%+v", report)
	}
}

func TestExpiryHidesNoYoungerLoss(t *testing.T) {
	for name, damage := range map[string]func(*fixture) error{
		"deleted": func(f *fixture) error { return os.Remove(f.paths()[2]) },
		"backdated, then deleted": func(f *fixture) error {
			backdated := newSegment(f.dir, 3, time.Unix(0, 0)).path
			must(t, os.Rename(f.paths()[2], backdated))
			must(t, f.Expire())
			return os.Remove(backdated)
		},
	} {
		f := newFixture(t, 5)
		f.clock = f.clock.Add(13 * time.Hour) // the third file is now the next to go
		f.Configure(3, false, false)
		must(t, damage(f))
		must(t, f.Expire())
		if report := f.verify(); report.OK || report.Problems[0].Seq != 9 {
			t.Errorf("%s: %+v", name, report)
		}
	}
}

func TestClockSteps(t *testing.T) {
	f := newFixture(t, 1)
	for _, step := range []time.Duration{-3 * day, 900 * day, -897 * day, -time.Hour} {
		f.clock = f.clock.Add(step)
		f.add(1)
	}
	f.intact(8)
	if records, err := Recent(f.dir, f.clock.Add(-day), 100); err != nil || len(records) != 7 {
		t.Fatal(len(records), err)
	}
	f.Configure(30, false, false)
	f.clock = f.clock.Add(40 * day)
	must(t, f.Expire())
	f.intact(0)
}

func TestVerifyAndFollowWhileWriting(t *testing.T) {
	const writers, each = 4, 500
	log := Open(filepath.Join(t.TempDir(), "audit"))
	log.fileBytes = 50_000
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	var group sync.WaitGroup
	var seen uint64
	group.Go(func() {
		defer stop()
		err := (&Reader{Dir: log.dir}).Follow(ctx, func(r Record) error {
			if seen++; r.Seq != seen {
				return errors.New("a record was missed or repeated")
			} else if seen == writers*each {
				stop()
			}
			return nil
		}, func() error { return nil })
		if err != nil {
			t.Error(err)
		}
	})
	for range writers {
		group.Go(func() {
			for range each {
				if err := log.Append(call); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for ctx.Err() == nil {
		if report, err := Verify(log.dir); err != nil || !report.OK {
			t.Errorf("%+v %v", report, err)
			break
		}
	}
	group.Wait()
	must(t, log.Close())
	if report, _ := Verify(log.dir); seen != writers*each || report.Files < 10 {
		t.Fatalf("followed %d of %+v", seen, report)
	}
}

func TestRecentAcrossBlocksAndFiles(t *testing.T) {
	f := newFixture(t, 2)
	f.add(992)
	for _, limit := range []int{0, 1, 500, 997, 2000} {
		records, err := Recent(f.dir, time.Time{}, limit)
		if err != nil || len(records) != min(limit, 1000) || limit > 0 && records[0].Seq+uint64(len(records)) != 1001 {
			t.Fatal(limit, len(records), err)
		}
	}
}

func TestParseTime(t *testing.T) {
	now := time.Date(2026, 3, 10, 12, 0, 0, 0, time.FixedZone("", 3600))
	for text, want := range map[string]string{
		"2h": "03-10 09:00", "7d": "03-03 11:00", "1d12h": "03-08 23:00", "2026-03-01": "03-01 23:00",
		"2026-03-01T05:00:00Z": "03-01 05:00", "2026-03-01 05:00:00": "03-01 04:00", "-2h": "", "d": "", "7": "", "99999999d": "",
		"today": "03-10 23:00", "Yesterday": "03-09 23:00", "monday": "03-09 23:00", "tue": "03-10 23:00", "last tuesday": "03-03 23:00",
		"2 days ago": "03-08 11:00", "an hour ago": "03-10 10:00", "2h ago": "03-10 09:00", "1w": "03-03 11:00", "last week": "03-03 11:00",
		"5 mins ago": "03-10 10:55", "1 month ago": "02-10 11:00", "now": "03-10 11:00", "14:00": "03-10 13:00", "9:30": "03-10 08:30",
		"2 pm": "03-10 13:00", "yesterday at 2:30PM": "03-09 13:30", "sat noon": "03-07 11:00", "2026-03-01T05:00": "03-01 04:00",
		"2026/3/1": "03-01 23:00", "mar 1": "03-01 23:00", "29 December": "12-29 23:00", "March 1, 2026": "03-01 23:00",
		"": "", "at": "", "3/1/2026": "", "25:00": "", "2 cats ago": "", "yesterday soon": "", "2026-02-30": "",
	} {
		at, err := ParseTime(text, now, true)
		if (err != nil) != (want == "") || err == nil && at.UTC().Format("01-02 15:04") != want {
			t.Error(text, at, err)
		}
	}
	for text, want := range map[string]string{"29 dec": "2025-12-29", "2 days ago": "2026-03-08", "yesterday": "2026-03-09"} {
		since, until, err := ParseDay(text, now)
		if err != nil || since.Format(time.DateTime) != want+" 00:00:00" || until.Sub(since) != day {
			t.Error(text, since, until, err)
		}
	}
}

func BenchmarkAppend(b *testing.B) {
	b.Run("floor", func(b *testing.B) {
		file, err := os.Create(filepath.Join(b.TempDir(), "plain"))
		must(b, err)
		line := make([]byte, 320)
		for b.Loop() {
			_, err = file.Write(line)
		}
		must(b, errors.Join(err, file.Close()))
	})
	large := func(unit string) []byte {
		return []byte(`{"content":["` + strings.Repeat(unit, 64<<20/len(unit)) + `"],"path":"a"}`)
	}
	for _, c := range []struct {
		name      string
		arguments []byte
	}{{"call", call.Arguments}, {"64MiB text", large("text")}, {"64MiB quotes", large(`\"`)}} {
		b.Run(c.name, func(b *testing.B) {
			log, r := Open(filepath.Join(b.TempDir(), "audit")), call
			r.Arguments = c.arguments
			must(b, log.Append(call))
			b.ReportAllocs()
			for b.Loop() {
				_ = log.Append(r)
			}
			must(b, errors.Join(log.Err(), log.Close()))
		})
	}
}

func BenchmarkRead(b *testing.B) {
	f := newFixture(b, 0)
	for _, size := range []struct {
		name  string
		count int
	}{{"thousand", 1000}, {"million", 999_000}} {
		for range size.count {
			must(b, f.Append(call))
		}
		b.Run("last 50 of a "+size.name, func(b *testing.B) {
			for b.Loop() {
				_, err := Recent(f.dir, time.Time{}, 50)
				must(b, err)
			}
		})
	}
	b.Run("verify a million", func(b *testing.B) {
		for b.Loop() {
			f.intact(1_000_000)
		}
	})
}
