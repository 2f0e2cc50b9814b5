package upstream

import (
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/iotest"
)

func readEvents(source io.Reader) string {
	var stream events
	stream.reset(source, func() {})
	var all []string
	for {
		name, data, err := stream.next()
		if err != nil {
			return fmt.Sprintf("%q %s %v", all, stream.lastID, stream.retry)
		}
		all = append(all, name+"="+string(data))
	}
}

var streams = map[string]string{
	"data: a\n\ndata:b\ndata:  c\n\n":                      `["=a" "=b\n c"]  0s`,
	"\xef\xbb\xbfevent: x\r\ndata: a\r\n\r\ndata: b\r\r":   `["x=a" "=b"]  0s`,
	": hello\n\nid: 1\nretry: 20\ndata:\n\nunknown: y\n\n": `[] 1 20ms`,
	"event: x\n\ndata: a\n\nid: 2\ndata: cut off\n":        `["=a"]  0s`,
	"id: a\x00b\nretry: soon\ndata: a\n\n":                 `["=a"]  0s`,
}

func TestEvents(t *testing.T) {
	for stream, want := range streams {
		if got := readEvents(strings.NewReader(stream)); got != want {
			t.Errorf("%q reads as %s", stream, got)
		}
	}
}

func FuzzEvents(f *testing.F) {
	for stream := range streams {
		f.Add(stream)
	}
	f.Fuzz(func(t *testing.T, stream string) {
		if whole, pieces := readEvents(strings.NewReader(stream)), readEvents(iotest.OneByteReader(strings.NewReader(stream))); whole != pieces {
			t.Errorf("whole %s, a byte at a time %s", whole, pieces)
		}
	})
}
