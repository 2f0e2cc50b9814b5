package audit

import (
	"bytes"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

func TestDamageIsNamedAndSurvivesRestart(t *testing.T) {
	remove := func(file int) func(*fixture) { return func(f *fixture) { must(t, os.Remove(f.paths()[file])) } }
	edit := func(file int, change func([][]byte) [][]byte) func(*fixture) {
		return func(f *fixture) { f.edit(file, change) }
	}
	replace := func(file, line int, old, with string) func(*fixture) {
		return edit(file, func(l [][]byte) [][]byte {
			l[line] = bytes.Replace(l[line], []byte(old), []byte(with), 1)
			return l
		})
	}
	// reseal changes the last record and gives it and extra further ones good hashes.
	reseal := func(extra int) func(*fixture) {
		return edit(2, func(l [][]byte) [][]byte {
			e, _ := parseEntry(l[2])
			l = l[:3]
			for range 1 + extra {
				var line []byte
				e.seq++
				line, e.hash = seal(e.hash, call.appendFields(appendStamp(nil, e.seq, call.Time)))
				l = append(l, line)
			}
			return l
		})
	}
	for name, c := range map[string]struct {
		damage func(*fixture)
		kind   Damage
		file   string
		line   int
		seq    uint64
	}{
		"oldest file":  {remove(0), FileDeleted, "00000002", 1, 1},
		"middle file":  {remove(1), FileDeleted, "00000003", 1, 5},
		"newest file":  {remove(2), FileDeleted, "audit", 0, 9},
		"whole folder": {func(f *fixture) { must(t, os.RemoveAll(f.dir)) }, FileDeleted, "audit", 0, 1},
		"changed":      {replace(1, 1, "acme", "evil"), Changed, "00000002", 2, 6},
		"changed last": {replace(2, 3, "acme", "evil"), Changed, "00000003", 4, 12},
		"changed seq":  {replace(1, 1, `"seq":6`, `"seq":60`), Changed, "00000002", 2, 6},
		"removed":      {edit(1, func(l [][]byte) [][]byte { return slices.Delete(l, 1, 2) }), Removed, "00000002", 2, 6},
		"repeated":     {edit(1, func(l [][]byte) [][]byte { return slices.Insert(l, 1, l[0]) }), Inserted, "00000002", 2, 6},
		"inserted":     {replace(1, 0, "\n", "\n{}\n"), Inserted, "00000002", 2, 6},
		"reordered":    {edit(1, func(l [][]byte) [][]byte { return [][]byte{l[0], l[2], l[1], l[3]} }), Reordered, "00000002", 2, 6},
		"cut at line":  {edit(2, func(l [][]byte) [][]byte { return l[:2] }), CutOff, "00000003", 3, 11},
		"cut in line":  {edit(2, func(l [][]byte) [][]byte { return append(l[:3], l[3][:50]) }), CutOff, "00000003", 4, 12},
		"emptied":      {edit(2, func([][]byte) [][]byte { return nil }), CutOff, "00000003", 1, 9},
		"resealed":     {reseal(0), Changed, "00000003", 4, 12},
		"resealed on":  {reseal(2), Changed, "00000003", 4, 12},
		"head deleted": {func(f *fixture) { must(t, os.Remove(headPath(f.dir))) }, HeadLost, "audit.head", 0, 0},
		"head emptied": {func(f *fixture) { f.put(headPath(f.dir), nil) }, HeadLost, "audit.head", 0, 0},
	} {
		for _, running := range []bool{false, true} {
			if running && runtime.GOOS == "windows" {
				continue // open files cannot be deleted there
			}
			f := newFixture(t, 3)
			f.intact(12)
			if !running {
				f.restart()
			}
			c.damage(f)
			report := f.verify()
			if len(report.Problems) != 1 || report.OK {
				t.Fatalf("%s: %+v", name, report)
			}
			if p := report.Problems[0]; p.Kind != c.kind || p.Line != c.line || p.Seq != c.seq || !strings.HasPrefix(filepath.Base(p.File), c.file) {
				t.Errorf("%s: %+v", name, p)
			}
			for range 2 {
				f.add(1)
				if !f.last().Time.Equal(f.clock) {
					t.Errorf("%s: a new call was not recorded", name)
				}
				// A resealed chain agrees with itself, and breaks only where the true one goes on.
				stays := c.seq > 0 && !strings.HasPrefix(name, "resealed")
				if report := f.verify(); report.OK || stays && report.Problems[0].Seq != c.seq {
					t.Errorf("%s, after writing on: %+v", name, report)
				}
				f.restart()
			}
		}
	}
}

func TestCrashIsNotDamage(t *testing.T) {
	for _, days := range []int{0, 1} {
		// The kill comes at each kind of place in a write, in an old file and in a new one.
		for _, written := range []int{0, 1, 100, -1, 1 << 20} {
			f := newFixture(t, 1)
			f.clock = f.clock.AddDate(0, 0, days)
			head := f.read(headPath(f.dir))
			f.add(1)
			f.restart()
			f.put(headPath(f.dir), head)
			records, torn := 4, 1
			f.edit(days, func(l [][]byte) [][]byte {
				line := &l[len(l)-1]
				if written < 0 {
					written += len(*line)
				}
				if written > len(*line) {
					records, torn = 5, 0
				} else if *line = (*line)[:written]; written == 0 {
					torn = 0
				}
				return l
			})
			before := f.intact(records)
			f.add(1)
			if after := f.intact(records + torn + 1); before.Torn != torn || after.Torn != torn {
				t.Fatal(written, before, after)
			}
		}
	}
}

func TestAnyByteChangedOrLineRemovedIsCaught(t *testing.T) {
	f := newFixture(t, 4)
	f.Configure(2, false, false)
	must(t, f.Expire())
	f.restart()
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded on purpose
	for _, path := range append(f.paths(), headPath(f.dir)) {
		original := f.read(path)
		caught := func(data []byte, line int) {
			t.Helper()
			f.put(path, data)
			report, err := verifyOnce(f.dir)
			if err != nil || report.OK || line > 0 && (report.Problems[0].File != path || report.Problems[0].Line != line) {
				t.Fatalf("line %d of %s: %+v %v", line, data, report, err)
			}
		}
		for at := range original {
			data := bytes.Clone(original)
			data[at] ^= byte(1 + random.IntN(255)) //nolint:gosec // at most 255
			if path != headPath(f.dir) {
				caught(data, 1+bytes.Count(original[:at], []byte("\n")))
			} else if _, err := decodeHead(data); err == nil {
				t.Fatalf("accepted %s", data)
			}
		}
		for line := range bytes.Lines(original) {
			caught(bytes.Replace(original, line, nil, 1), 0)
		}
		f.put(path, original)
	}
	f.intact(12)
}

func TestOldDamageDoesNotHideNew(t *testing.T) {
	f := newFixture(t, 3)
	f.edit(0, func(l [][]byte) [][]byte { return l[1:] })
	f.edit(2, func(l [][]byte) [][]byte { return l[:3] })
	if p := f.verify().Problems; len(p) != 2 || p[0].Seq != 1 || p[1].Seq != 12 {
		t.Fatalf("%+v", p)
	}
}

func TestNewerFormatIsNamed(t *testing.T) {
	f := newFixture(t, 1)
	f.restart()
	f.edit(0, func(l [][]byte) [][]byte {
		e, _ := parseEntry(l[3])
		line, _ := seal(e.hash, []byte(`{"v":2,"seq":5,"time":0`))
		return append(l, line)
	})
	_, verifying := Verify(f.dir)
	_, reading := Recent(f.dir, call.Time, 1)
	f.put(headPath(f.dir), appendCheck([]byte(`{"v":2`)))
	for _, err := range []error{verifying, reading, f.Append(call)} {
		if err == nil || !strings.Contains(err.Error(), "upgrade mcpguard") {
			t.Error(err)
		}
	}
}
