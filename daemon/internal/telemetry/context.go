package telemetry

import (
	"crypto/rand"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// traceparent is W3C Trace Context's, with its ids in hexadecimal.
type traceparent struct {
	trace, span string
	flags       uint32
}

const (
	flagSampled = 1
	flagsKnown  = 3 // the second says that the trace's id is random
)

// parseTraceparent reads a later version as far as version 00 goes, as the standard asks.
func parseTraceparent(text string) (p traceparent, ok bool) {
	fields := strings.SplitN(text, "-", 5)
	if len(fields) < 4 || fields[0] == "ff" || fields[0] == "00" && len(fields) > 4 {
		return p, false
	}
	for i, length := range [...]int{2, 32, 16, 2} {
		isID := length > 2
		if len(fields[i]) != length || strings.Trim(fields[i], "0123456789abcdef") != "" || isID && strings.Trim(fields[i], "0") == "" {
			return p, false
		}
	}
	flags, err := strconv.ParseUint(fields[3], 16, 8)
	// Cloned, so that a queued span does not keep a long text alive.
	return traceparent{strings.Clone(fields[1]), strings.Clone(fields[2]), uint32(flags) & flagsKnown}, err == nil
}

func (p traceparent) String() string {
	return "00-" + p.trace + "-" + p.span + "-0" + strconv.Itoa(int(p.flags))
}

func newID(size int) string {
	id := make([]byte, size)
	rand.Read(id)
	return hex.EncodeToString(id)
}

// validState reports whether text has the form of a tracestate: up to 32 of key=value, in plain ASCII.
func validState(text string) bool {
	if len(text) > limits.TraceState || strings.Count(text, ",") >= 32 {
		return false
	}
	return !slices.ContainsFunc(strings.Split(text, ","), func(member string) bool {
		member = strings.Trim(member, " \t")
		key, value, _ := strings.Cut(member, "=")
		return member != "" && (key == "" || strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789_-*/@") != "" ||
			value == "" || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' || r == '=' }))
	})
}

// withTraceparent changes that one value. A call with no sound place for it goes on as it is.
func withTraceparent(call *mcp.Message, meta mcp.Object, p traceparent) *mcp.Message {
	if call.Params.Unambiguous("_meta") != nil || meta.Unambiguous("traceparent") != nil {
		return call
	}
	value := `"` + p.String() + `"`
	after := func(member mcp.Member, text string) mcp.Edit {
		return member.Replace(slices.Concat(member.Raw, []byte(text)))
	}
	var edit mcp.Edit
	switch old, holder := meta.Get("traceparent"), call.Params.Get("_meta"); {
	case old.Raw != nil:
		edit = old.Replace([]byte(value))
	case len(meta.Members) > 0:
		edit = after(meta.Members[len(meta.Members)-1], `,"traceparent":`+value)
	case meta.Raw != nil || holder.Raw != nil && !holder.Present():
		edit = holder.Replace([]byte(`{"traceparent":` + value + `}`))
	case holder.Raw == nil && len(call.Params.Members) > 0:
		edit = after(call.Params.Members[0], `,"_meta":{"traceparent":`+value+`}`)
	default:
		return call
	}
	if edited, err := call.Apply(edit); err == nil { // it may have been just under the limit of size
		return edited
	}
	return call
}
