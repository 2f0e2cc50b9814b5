package audit

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
)

func sealed(r Record) []byte {
	line, _ := seal(origin, r.appendFields(appendStamp(nil, 3, time.Unix(1_800_000_000, 120))))
	return line
}

func TestSkimReadsOrdinaryLines(t *testing.T) {
	for _, r := range []Record{call, {Event: "login", Detail: `"x"`}, {Tool: "é", Outcome: OK, Duration: 1500 * time.Microsecond}} {
		if _, ok := new(skimmer).skim(sealed(r)); !ok {
			t.Errorf("%s is left to the slow reader", sealed(r))
		}
	}
}

func FuzzSkimAgreesWithDecode(f *testing.F) {
	f.Add(`{"v":1,"seq":2,"time":"`, strings.Repeat("t", 300), int64(123456789))
	f.Add(`x","server":"other`, "a\\", int64(0))
	f.Fuzz(func(t *testing.T, client, tool string, took int64) {
		new(skimmer).skim([]byte(client + sealOpen + string(origin[:]) + sealClose))
		line := sealed(Record{Client: client, Server: "s", Tool: tool, Outcome: OK, Duration: time.Duration(took)})
		want, err := decode(line)
		must(t, err)
		if got, ok := new(skimmer).skim(line); ok && !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", line, got)
		}
	})
}

// Whatever the filter and the count, seeking gives the end of what reading everything gives.
func TestSeekLastAgreesWithReading(t *testing.T) {
	f := newFixture(t, 1)
	for _, tool := range []string{"rare", "other", `ra"e`} {
		f.clock = f.clock.Add(day)
		f.add(2)
		must(t, f.Append(Record{Tool: tool, Outcome: Refused}))
		f.add(1)
	}
	seqs := func(reader *Reader) (all []uint64) {
		must(t, reader.Read(func(r Record) error { all = append(all, r.Seq); return nil }))
		return all
	}
	for pattern, matches := range map[string]int{"": 16, "ra?e": 2, "other": 1, "none": 0} {
		all := seqs(&Reader{Dir: f.dir, Filter: Filter{Tool: pattern}})
		for count := range 18 {
			reader := &Reader{Dir: f.dir, Filter: Filter{Tool: pattern}}
			must(t, reader.SeekLast(count))
			if got := seqs(reader); len(all) != matches || !slices.Equal(got, all[max(0, matches-count):]) {
				t.Errorf("the last %d of %q: %v of %v", count, pattern, got, all)
			}
		}
	}
	follower := &Reader{Dir: f.dir, Filter: Filter{Tool: "none"}}
	must(t, follower.SeekLast(5))
	must(t, f.Append(Record{Tool: "none"}))
	if got := seqs(follower); len(got) != 1 {
		t.Errorf("after a seek that found nothing: %v", got)
	}
}
