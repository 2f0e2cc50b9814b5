package mcp

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// readAll returns each line, or "over ID" for one over the limit.
func readAll(r *Reader) (lines []string) {
	for {
		line, err := r.Read()
		switch {
		case errors.Is(err, ErrTooLarge):
			m, _ := Parse(line)
			lines = append(lines, "over "+string(m.ID.Raw))
		case err != nil:
			return lines
		default:
			lines = append(lines, string(line))
		}
	}
}

func smallReader(source io.Reader, limit int) *Reader {
	own := make([]byte, 8)
	return &Reader{source: source, limit: limit, own: own, buf: own}
}

func TestReaderFrames(t *testing.T) {
	full := strings.Repeat("x", 100)
	params := `"method":"m","params":{"id":1,"s":"\"},\"id\":2,` + full + `\\"}`
	for name, c := range map[string]struct {
		in   string
		want []string
	}{
		"multi-byte":       {"é世😀\n😀", []string{"é世😀", "😀"}},
		"CRLF, blank, BOM": {byteOrderMark + "a\r\n\r\n \t\nb\r\n", []string{"a", "b"}},
		"at the limit":     {full + "\n" + full + "\r\n" + full, []string{full, full, full}},
		"one over":         {full + "x\na\n" + full + "x", []string{"over ", "a", "over "}},
		"id first":         {`{"id":7,` + params + "}\na\n", []string{"over 7", "a"}},
		"id last":          {`{` + params + `,"\u0069d":"a b"}` + "\r\na\n", []string{`over "a b"`, "a"}},
		"id after a BOM":   {byteOrderMark + `{"id":7,` + params + "}\n", []string{"over 7"}},
		"id of an answer":  {`{"result":"` + full + `","jsonrpc":"2.0","id":7}`, []string{"over 7"}},
	} {
		for _, pace := range []func(io.Reader) io.Reader{iotest.OneByteReader, iotest.HalfReader, iotest.DataErrReader} {
			if got := readAll(smallReader(pace(strings.NewReader(c.in)), len(full))); !slices.Equal(got, c.want) {
				t.Errorf("%s: got %q, want %q", name, got, c.want)
			}
		}
	}
}

func TestSizeLimitIsExact(t *testing.T) {
	const head, tail = `{"jsonrpc":"2.0","result":"`, `","id":7}`
	fits := head + strings.Repeat("x", limits.MessageBytes-len(head+tail)) + tail
	r := NewReader(io.MultiReader(strings.NewReader(fits), strings.NewReader("\r\n "), strings.NewReader(fits), strings.NewReader("\nnext\n")))
	line, err := r.Read()
	if _, unreadable := Parse(line); err != nil || unreadable != nil || len(line) != limits.MessageBytes {
		t.Fatalf("at the limit: %d bytes, %v, %v", len(line), err, unreadable)
	}
	if _, err := Parse(append(line, ' ')); !errors.Is(err, ErrTooLarge) {
		t.Errorf("one byte over: %v", err)
	}
	if got := readAll(r); !slices.Equal(got, []string{"over 7", "next"}) || len(r.buf) != len(r.own) {
		t.Errorf("got %.40q, and %d bytes are still held", got, len(r.buf))
	}
}

func FuzzReader(f *testing.F) {
	f.Add("a\r\n\n"+strings.Repeat("long", 20)+"\nb", uint8(40))
	f.Add("abc\r\nabc\r\r\nabcd", uint8(3))
	f.Fuzz(func(t *testing.T, in string, limit uint8) {
		for _, source := range []io.Reader{strings.NewReader(in), iotest.OneByteReader(strings.NewReader(in))} {
			r := smallReader(source, int(limit))
			for want := range strings.SplitSeq(in, "\n") {
				want = strings.TrimSuffix(want, "\r")
				over := len(want) > int(limit)
				if want = strings.TrimPrefix(want, byteOrderMark); !over && strings.TrimSpace(want) == "" {
					continue
				}
				if got, err := r.Read(); over != errors.Is(err, ErrTooLarge) || !over && string(got) != want {
					t.Fatalf("got %q, %v; want %q", got, err, want)
				}
			}
			if got, err := r.Read(); !errors.Is(err, io.EOF) {
				t.Fatalf("at the end: %q, %v", got, err)
			}
		}
	})
}
