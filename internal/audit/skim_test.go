package audit

import (
	"reflect"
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
		if _, ok := skim(sealed(r)); !ok {
			t.Errorf("%s is left to the slow reader", sealed(r))
		}
	}
}

func FuzzSkimAgreesWithDecode(f *testing.F) {
	for length := range skimBytes {
		f.Add(strings.Repeat("n", length/2), strings.Repeat("t", length-length/2), int64(123456789))
	}
	f.Add(`x","server":"other`, "a\\", int64(0))
	f.Fuzz(func(t *testing.T, client, tool string, took int64) {
		skim([]byte(client + sealOpen + string(origin[:]) + sealClose))
		line := sealed(Record{Client: client, Server: "s", Tool: tool, Outcome: OK, Duration: time.Duration(took)})
		want, err := decode(line)
		must(t, err)
		if got, ok := skim(line); ok && !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v", line, got)
		}
	})
}
