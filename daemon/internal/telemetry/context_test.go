package telemetry

import (
	"regexp"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/mcp"
)

const (
	callerTrace = "0123456789abcdef0123456789abcdef"
	callerSpan  = "fedcba9876543210"
	caller      = "00-" + callerTrace + "-" + callerSpan + "-01"
)

func TestOnlyTraceparentChanges(t *testing.T) {
	r := newRig(t, nil)
	for before, want := range map[string]string{ //nolint:gosec // a progressToken is no credential
		`"name" : "x" , "arguments":{"n":1e400,"_meta":{}}`: `"name" : "x","_meta":{"traceparent":OURS} , "arguments":{"n":1e400,"_meta":{}}`,
		`"name":"x","_meta":{ }`:                            `"name":"x","_meta":{"traceparent":OURS}`,
		`"name":"x","_meta":null`:                           `"name":"x","_meta":{"traceparent":OURS}`,
		`"_meta":{ "progressToken":1.0 }`:                   `"_meta":{ "progressToken":1.0,"traceparent":OURS }`,
		`"_meta":{"trace\u0070arent" : 5,"baggage":"a=b"}`:  `"_meta":{"trace\u0070arent" : OURS,"baggage":"a=b"}`,
		`"_meta":{"traceparent":"` + caller + `"}`:          `"_meta":{"traceparent":OURS}`,
		`"_meta":{"TraceParent":"x"}`:                       "",
		`"name":"x","_Meta":{}`:                             "",
		`"name":"x","_meta":[]`:                             "",
		``:                                                  "",
	} {
		span, sent := r.Start(parse(t, before), Call{})
		if want == "" {
			want = before
		}
		if want = strings.Replace(want, "OURS", `"`+span.own.String()+`"`, 1); string(sent.Params.Raw) != "{"+want+"}" {
			t.Errorf("%s became %s", before, sent.Params.Raw)
		}
	}
}

func TestCallersTraceIsContinued(t *testing.T) {
	r := newRig(t, nil)
	start := func(parent, state string) (*Span, string) {
		span, sent := r.Start(parse(t, `"_meta":{"traceparent":"`+parent+`","tracestate":"`+state+`"}`), Call{})
		text, _ := sent.Meta("traceparent").Text()
		return span, text
	}
	span, sent := start(caller, "a=1, b@c=2")
	span.End(audit.OK, "", 0)
	r.next(`"traceId":"`+callerTrace, `"spanId":"`+sent[36:52], `"parentSpanId":"`+callerSpan, `"traceState":"a=1, b@c=2"`)
	if sent[:36] != caller[:36] || sent == caller {
		t.Errorf("the server was given %s", sent)
	}
	if span, sent := start(caller[:54]+"0", ""); span != nil || sent != caller[:54]+"0" {
		t.Errorf("a trace that is not sampled got a span, or became %s", sent)
	}
	if span, sent := start("cc"+caller[2:53]+"ff-more", "A=\\n"); span.parent != callerSpan || span.state != "" || sent[:3]+sent[53:] != "00-03" {
		t.Errorf("a later version with a bad state: %s, %q", sent, span.state)
	}
	if span, sent := start(strings.ToUpper(caller), "a=1"); span.parent != "" || span.state != "" || strings.Contains(sent, callerTrace) {
		t.Errorf("a malformed parent was continued as %s", sent)
	}
}

func FuzzTraceparent(f *testing.F) {
	for _, seed := range []string{
		caller, caller + "-", caller + "\n", " " + caller, caller[:54], "ff" + caller[2:], "01" + caller[2:] + "-x", "01" + caller[2:] + "x",
		strings.Replace(caller, callerTrace, strings.Repeat("0", 32), 1), strings.Replace(caller, callerSpan, strings.Repeat("0", 16), 1),
		strings.Replace(caller, "7", "g", 1), caller[:53] + "+1", "",
	} {
		f.Add(seed)
	}
	form := regexp.MustCompile(`(?s)^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}(-.*)?$`)
	barred := regexp.MustCompile(`(?s)^(ff|00.{54}|..-0{32}|.{36}0{16})`)
	f.Fuzz(func(t *testing.T, text string) {
		p, ok := parseTraceparent(text)
		if ok != (form.MatchString(text) && !barred.MatchString(text)) || ok && p.String()[2:53] != text[2:53] {
			t.Errorf("%q: %v, %v", text, p, ok)
		}
	})
}

func FuzzEditKeepsTheCall(f *testing.F) {
	f.Add(`"name":"x","arguments":{"a":1},"_meta":{"k":[]}`)
	f.Fuzz(func(t *testing.T, params string) {
		call, err := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{` + params + `}}`))
		if err != nil {
			return
		}
		p, _ := parseTraceparent(caller)
		sent := withTraceparent(call, call.Params.Get("_meta").Object(), p)
		if text, _ := sent.Meta("traceparent").Text(); sent != call && text != caller {
			t.Errorf("%s", sent.Raw)
		}
		for _, member := range call.Params.Members {
			if member.Name() != "_meta" && string(sent.Params.Get(member.Name()).Raw) != string(member.Raw) {
				t.Errorf("%s", sent.Raw)
			}
		}
	})
}
