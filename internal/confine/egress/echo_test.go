package egress

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/textproto"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
)

func TestEchoesAreMasked(t *testing.T) {
	w := newWorld(t, nil)
	actual := w.actual
	raw := func(text string) http.HandlerFunc {
		return func(out http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(out).Hijack()
			defer conn.Close()
			fmt.Fprint(conn, text)
		}
	}
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		status int
		want   string
	}{
		"body": {func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, "<"+actual+">") }, 200, "<" + w.standIn + ">"},
		"JSON": {func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, strings.ReplaceAll(actual, "/", `\/`)) }, 200, w.standIn},
		"link": {func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Link", "?key="+url.QueryEscape(actual))
		}, 200, "?key=" + w.standIn},
		"name": {func(out http.ResponseWriter, _ *http.Request) { out.Header().Set("X-"+url.QueryEscape(actual), "1") }, 200, ""},
		"trailer": {func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Trailer", "Sum")
			fmt.Fprint(out, "body")
			out.Header().Set("Sum", actual)
		}, 200, "Sum: " + w.standIn},
		"a byte at a time": {func(out http.ResponseWriter, _ *http.Request) {
			for _, c := range actual {
				fmt.Fprint(out, string(c))
				out.(http.Flusher).Flush()
			}
		}, 200, w.standIn},
		"gzip": {func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Content-Encoding", "gzip")
			packed, _ := gzip.NewWriterLevel(out, gzip.NoCompression)
			defer packed.Close()
			fmt.Fprint(packed, actual)
		}, 200, w.standIn},
		"range": {func(out http.ResponseWriter, r *http.Request) {
			http.ServeContent(out, r, "", time.Time{}, strings.NewReader(actual))
		}, 200, w.standIn},
		"part":       {raw("HTTP/1.1 206 Part\r\n\r\n" + actual[:20]), 403, "part of a body"},
		"brotli":     {raw("HTTP/1.1 200 OK\r\nContent-Encoding: br\r\n\r\n" + actual[:20]), 403, "compressed"},
		"upgrade":    {raw("HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n" + actual), 403, "protocol"},
		"early hint": {raw("HTTP/1.1 103 " + actual + "\r\nLink: " + actual + "\r\n\r\nHTTP/1.1 200 " + actual + "\r\n\r\n"), 200, ""},
		"cut short":  {raw("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n" + actual[:20]), 0, ""},
		"not HTTP":   {raw(actual[:20] + "\r\n\r\n"), 502, "not HTTP"},
	} {
		w.answers(c.answer)
		got := w.get("https://api.test", bearer, "Range: bytes=0-19", "Accept-Encoding: gzip, br")
		if got.status != c.status || !strings.Contains(got.all, c.want) || strings.Contains(got.received, "gzip, br") ||
			strings.Contains(strings.ToUpper(got.all+got.decision.Reason), actual[4:16]) {
			t.Errorf("%s: %+v", name, got)
		}
	}

	w.answers(raw("HTTP/1.1 103 Early\r\nLink: " + actual + "\r\n\r\nHTTP/1.1 200 OK\r\n\r\n"))
	r, err := http.NewRequestWithContext(httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got1xxResponse: func(_ int, h textproto.MIMEHeader) error {
		return fmt.Errorf("an unmasked early reply got through: %v", h)
	}}), "GET", "https://api.test", nil)
	must(t, err)
	reply, err := w.client.Do(r)
	must(t, err)
	must(t, reply.Body.Close())
}

func TestEchoOfBasic(t *testing.T) {
	w := newWorld(t, nil)
	for _, user := range []string{"a", "ab", "abc"} {
		sent := basic(user + ":" + w.standIn)
		w.answers(func(out http.ResponseWriter, r *http.Request) { fmt.Fprint(out, r.Header.Get("Authorization")) }) //nolint:gosec // no browser reads it
		if got := w.get("https://api.test", "Authorization: "+sent); got.body != sent {
			t.Errorf("got %s, want %s", got.body, sent)
		}
		// The host kept it, and shows it to a later request that has no secret.
		kept := basic(user + ":" + w.actual)
		w.answers(func(out http.ResponseWriter, _ *http.Request) { fmt.Fprint(out, kept) })
		pair, _ := base64.StdEncoding.DecodeString(strings.TrimPrefix(w.get("https://api.test").body, "Basic "))
		if !strings.Contains(string(pair), w.standIn[4:20]) {
			t.Errorf("got %q", pair)
		}
	}
}

func TestEventsArriveAsTheyAreSent(t *testing.T) {
	w, next := newWorld(t, nil), make(chan string)
	defer close(next)
	w.answers(func(out http.ResponseWriter, _ *http.Request) {
		out.(http.Flusher).Flush()
		for event := range next {
			fmt.Fprintf(out, "data: %s\n", event)
			out.(http.Flusher).Flush()
		}
	})
	w.client.Timeout = time.Minute
	reply, err := w.client.Get("https://api.test")
	must(t, err)
	defer reply.Body.Close()
	events := bufio.NewReader(reply.Body)
	for sent, want := range map[string]string{"one": "one", w.actual: w.standIn, w.actual[:3]: w.actual[:3]} {
		next <- sent
		if got, err := events.ReadString('\n'); got != "data: "+want+"\n" {
			t.Fatal(got, err)
		}
	}
}

func TestWebSocket(t *testing.T) {
	w, long := newWorld(t, nil), strings.Repeat("x", 70_000)
	w.answers(func(out http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != w.actual || r.Header.Get("Sec-Websocket-Extensions") != "" {
			return
		}
		conn, rest, _ := http.NewResponseController(out).Hijack()
		defer conn.Close()
		fmt.Fprintf(conn, "HTTP/1.1 101 OK\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nEcho: %s\r\n\r\n", w.actual)
		said, _ := rest.ReadString('\n')
		_, _ = conn.Write(slices.Concat(frame(0x01, []byte(long+w.actual[:9])), frame(0x89, []byte(w.actual)), frame(0x80, []byte(w.actual[9:]+said)),
			frame(0x82, []byte(long[:200])), frame(0xC1, []byte("packed"))))
	})
	conn := w.tunnel("api.test:443", "api.test")
	fmt.Fprintf(conn, "GET / HTTP/1.1\r\nHost: api.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Extensions: permessage-deflate\r\nAuthorization: %s\r\n\r\n", w.standIn)
	reader := bufio.NewReader(conn)
	reply, err := http.ReadResponse(reader, nil)
	must(t, err)
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusSwitchingProtocols || reply.Header.Get("Echo") != w.standIn {
		t.Fatal(reply)
	}
	fmt.Fprint(conn, "hi\n")
	got, _ := io.ReadAll(reader)
	want := "\x89\x22" + w.standIn + "\x81\x7f\x00\x00\x00\x00\x00\x01\x11\x95" + long + w.standIn + "hi\n" + "\x82\x7e\x00\xc8" + long[:200]
	if string(got) != want {
		t.Errorf("got %q", strings.ReplaceAll(string(got), "xxxxxxxxxx", ""))
	}
}

func hiding(actual, standIn string) echoes {
	swap := mask.NewSwap(mask.Pair{From: actual, To: standIn})
	return func() (*mask.Swap, error) { return swap, nil }
}

func inPieces(hidden echoes, whole []byte, size int) (got []byte) {
	s := stream{hidden: hidden}
	for piece := range slices.Chunk(whole, size) {
		ready, _ := s.next(piece, false)
		got = append(got, ready...)
	}
	rest, _ := s.next(nil, true)
	return append(got, rest...)
}

func TestAnEchoInBase64StillDecodes(t *testing.T) {
	const standIn = "aaaabbbbccccddddeeee"
	for _, actual := range []string{"q7Lm2Zx9Rt4Vb8NcQ?>w", "q7Lm2Zx9R", "q7Lm2Zx9Rt4Vb8Nc~~~wq7Lm2Zx9Rt4Vb8Nc7"} {
		hidden := hiding(actual, standIn)
		for lead := range 60 {
			for _, tail := range []string{"", "!", strings.Repeat("tail ", 30) + "$"} {
				plain := strings.Repeat("-", lead) + "$" + tail
				encoded := base64.StdEncoding.EncodeToString([]byte(strings.ReplaceAll(plain, "$", actual)))
				for _, lineBreak := range []string{"", "\r\n", `\n`, "\n    "} {
					whole := `"` + regexp.MustCompile(`.{60}`).ReplaceAllString(encoded, "$0"+lineBreak) + `"`
					for _, size := range []int{7, 1000} {
						got := string(inPieces(hidden, []byte(whole), size))
						decoded, err := base64.StdEncoding.DecodeString(strings.ReplaceAll(strings.Trim(got, `"`),
							lineBreak, ""))
						if err != nil || string(decoded) != strings.ReplaceAll(plain, "$", standIn) {
							t.Fatalf("%q, in pieces of %d, became %q: %q, %v", whole, size, got, decoded, err)
						}
					}
				}
			}
		}
	}
}

func TestEchoesInBase64ThatAdjoin(t *testing.T) {
	const actual = "q7Lm2Zx9Rt4Vb8Ncq7Lm2Zx9Rt4Vb8N1"
	one := base64.RawURLEncoding.EncodeToString([]byte(actual))
	other := base64.RawURLEncoding.EncodeToString([]byte("aaaabbbbccccdddd"))
	got := string(inPieces(hiding(actual, "aaaabbbbccccdddd"), []byte(one+"\n"+one+"\n"+one+actual), 1000))
	if strings.Count(got, other[:20]) != 3 || strings.Contains(got, actual) {
		t.Errorf("got %q", got)
	}
}

// Where a stream pauses must not tell a right guess from a wrong one.
func TestHoldingBackIsBlind(t *testing.T) {
	hidden := hiding("q7Lm2Zx9Rt4Vb8Nc", "aaaabbbbccccdddd")
	for _, before := range []string{"", "line\n", strings.Repeat("x", 400)} {
		right, wrong := stream{hidden: hidden}, stream{hidden: hidden}
		a, _ := right.next([]byte(before+"q7Lm"), false)
		if b, _ := wrong.next([]byte(before+"zzzz"), false); len(a) != len(b) {
			t.Errorf("passed on %q and %q", a, b)
		}
	}
}

func FuzzStream(f *testing.F) {
	const actual, standIn = "q7Lm2Zx9/Rt4Vb8Nc", "aaaabbbbccccdddd"
	hidden := hiding(actual, standIn)
	f.Add([]byte(base64.StdEncoding.EncodeToString([]byte("u:"+actual))+"\n"), uint8(0))
	f.Add([]byte("a\nq7Lm"), uint8(3))
	f.Add([]byte("\x81\x7e\x00\x01a"), uint8(0))
	f.Fuzz(func(t *testing.T, around []byte, size uint8) {
		_, _, _ = readFrame(bytes.NewReader(around), 1<<10)
		whole := slices.Concat(around, []byte(actual), around)
		if got := inPieces(hidden, whole, int(size)+1); bytes.Contains(got, []byte(actual)) {
			t.Fatalf("%q became %q", whole, got)
		} else if want := inPieces(hidden, whole, len(whole)); !bytes.Equal(got, want) {
			t.Fatalf("%q became %q, and at once %q", whole, got, want)
		}
	})
}
