// Package audit writes, reads and verifies the hash-chained log of tool calls.
package audit

import (
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Outcome is what became of a call.
type Outcome string

// A call that is forwarded has a Sent record, and later one that says how it ended.
const (
	Sent        Outcome = "sent"
	OK          Outcome = "ok"
	Error       Outcome = "error"
	Refused     Outcome = "refused"
	Cancelled   Outcome = "cancelled"
	AfterCancel Outcome = "after_cancel"
	Joined      Outcome = "joined"
	Unknown     Outcome = "unknown"
)

// Outcomes lists every outcome.
func Outcomes() []Outcome {
	return []Outcome{Sent, OK, Error, Refused, Cancelled, AfterCancel, Joined, Unknown}
}

// Cut says what a record's arguments lack. It is empty when they are whole.
type Cut string

// From the least lost to the most.
const (
	CutValues Cut = "values" // every top-level key is there; Shortened names those whose values are not whole
	CutKeys   Cut = "keys"   // top-level keys are missing too
)

// Record is one line of the log.
type Record struct {
	Seq       uint64        `json:"seq"`  // set by Append
	Time      time.Time     `json:"time"` // set by Append
	Session   string        `json:"session"`
	Agent     string        `json:"agent"`
	Folder    string        `json:"folder"`
	Client    string        `json:"client"`
	Server    string        `json:"server"`
	Tool      string        `json:"tool"`
	Call      uint64        `json:"call"` // within a session, ties a Sent record to its outcome
	Arguments []byte        `json:"-"`    // JSON text, already masked
	Outcome   Outcome       `json:"outcome"`
	Reason    string        `json:"reason"`
	Why       string        `json:"why"`   // what the model was told of a refusal or an error, already masked
	Duration  time.Duration `json:"-"`     // only in a record that follows a Sent one
	Event     string        `json:"event"` // for a record that is not a call
	Detail    string        `json:"detail"`

	// Append sets these to say how Arguments differs from what it was given.
	Cut       Cut      `json:"cut"`
	Shortened []string `json:"shortened"`
	NamesOnly bool     `json:"names_only"` // every value was replaced by null; a caller may ask for that
}

// format is the version of the lines and of the head.
const format = 1

// lenient admits what clients really send as arguments, such as the lone surrogates of Node.
var lenient = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// MarshalJSON is the record as stored, less its hash. It is safe to print on a terminal.
func (r Record) MarshalJSON() ([]byte, error) {
	return append(r.appendFields(appendStamp(nil, r.Seq, r.Time)), '}'), nil
}

const linePrefix = `{"v":`

func appendStamp(b []byte, seq uint64, at time.Time) []byte {
	b = strconv.AppendInt(append(b, linePrefix...), format, 10)
	b = strconv.AppendUint(append(b, `,"seq":`...), seq, 10)
	b = at.UTC().AppendFormat(append(b, `,"time":"`...), time.RFC3339Nano)
	return append(b, '"')
}

// appendFields writes what does not depend on the record's place in the log, so it needs no lock.
func (r *Record) appendFields(b []byte) []byte {
	b = appendName(b, `,"session":`, r.Session)
	if r.Agent != "" {
		b = appendName(b, `,"agent":`, r.Agent)
	}
	if r.Folder != "" {
		b = appendString(append(b, `,"folder":`...), r.Folder, limits.AuditDetailBytes)
	}
	b = appendName(b, `,"client":`, r.Client)
	b = appendName(b, `,"server":`, r.Server)
	b = appendName(b, `,"tool":`, r.Tool)
	if r.Call != 0 {
		b = strconv.AppendUint(append(b, `,"call":`...), r.Call, 10)
	}
	b = appendName(b, `,"outcome":`, string(r.Outcome))
	b = appendName(b, `,"reason":`, r.Reason)
	if r.Duration > 0 {
		b = strconv.AppendFloat(append(b, `,"duration_ms":`...), float64(r.Duration.Microseconds())/1000, 'f', -1, 64)
	}
	if r.Why != "" {
		b = appendString(append(b, `,"why":`...), r.Why, limits.AuditDetailBytes)
	}
	if r.Event != "" {
		b = appendName(b, `,"event":`, r.Event)
	}
	if r.Detail != "" {
		b = appendString(append(b, `,"detail":`...), r.Detail, limits.AuditDetailBytes)
	}
	if len(r.Arguments) > 0 {
		b = appendValue(append(b, `,"arguments":`...), r.Arguments)
	}
	if r.Cut != "" {
		b = appendName(b, `,"cut":`, string(r.Cut))
	}
	if len(r.Shortened) > 0 {
		before := `,"shortened":[`
		for _, key := range r.Shortened {
			b, before = appendName(b, before, key), ","
		}
		b = append(b, ']')
	}
	if r.NamesOnly {
		b = append(b, `,"names_only":true`...)
	}
	return b
}

func appendName(b []byte, before, name string) []byte {
	return appendString(append(b, before...), name, limits.AuditNameBytes)
}

// decode reads a line without checking its hash.
func decode(line []byte) (Record, error) {
	type fields Record // without MarshalJSON
	var stored struct {
		fields
		Version   int            `json:"v"`
		Arguments jsontext.Value `json:"arguments"`
		Millis    float64        `json:"duration_ms"`
	}
	err := json.Unmarshal(line, &stored, lenient)
	if stored.Version > format {
		return Record{}, newerError(stored.Version)
	}
	if err != nil || stored.Version != format {
		return Record{}, errNotRecord
	}
	r := Record(stored.fields)
	r.Arguments, r.Duration = stored.Arguments, fromMillis(stored.Millis)
	return r, nil
}

type newerError int

func (e newerError) Error() string {
	return fmt.Sprintf("in format %d, and this mcpguard reads only format %d; upgrade mcpguard", int(e), format)
}

const ellipsis = "…"

// appendString writes text as a JSON string, cut after limit bytes.
func appendString(b []byte, text string, limit int) []byte {
	b = append(b, '"')
	for at, r := range text {
		if at >= limit {
			b = append(b, ellipsis...)
			break
		}
		switch {
		case r == '"' || r == '\\':
			b = append(b, '\\', byte(r))
		case r >= ' ' && r <= '~':
			b = append(b, byte(r))
		default:
			b = textutil.AppendJSON(b, r)
		}
	}
	return append(b, '"')
}

// appendValue writes valid JSON on one line, escaping what a terminal would act on or hide.
func appendValue(b, value []byte) []byte {
	quoted := false
	for i := 0; i < len(value); i++ {
		switch c := value[i]; {
		case c == '\\':
			i++
			b = append(b, c, value[i])
		case c > '~':
			r, size := utf8.DecodeRune(value[i:])
			b = textutil.AppendJSON(b, r)
			i += size - 1
		case c > ' ' || quoted:
			quoted = quoted != (c == '"')
			b = append(b, c)
		}
	}
	return b
}
