package guard

import (
	"bytes"
	"encoding/base64"
	"slices"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

// file is the base64 of a resource, or of an image or audio block.
type file struct {
	mcp.Value
	media bool
}

func mayHoldFiles(doc []byte) bool {
	return bytes.Contains(doc, []byte(`blob"`)) || bytes.Contains(doc, []byte(`data"`))
}

// redactFiles masks inside the files of a message. One that is text is treated as text, whatever it is
// called. Of the others, a resource loses the keystore's secrets, and real media stay as they are.
func (r Redaction) redactFiles(message *mcp.Message, answers string, found *Found) (*mcp.Message, error) {
	if !mayHoldFiles(message.Raw) {
		return message, nil
	}
	masked := map[string][]byte{}
	for _, f := range handlesOf(message, answers).files {
		const sniffed = 1 << 10
		start, _ := base64.StdEncoding.AppendDecode(nil,
			bytes.ReplaceAll(f.Raw[1:min(sniffed, len(f.Raw))], []byte(`\/`), []byte("/")))
		binary := bytes.IndexByte(start, 0) >= 0 // every format of image and sound has a NUL near its start
		if binary && (f.media || r.Secrets.Plain(f.Raw)) {
			continue
		}
		encoded, _ := f.Text()
		content, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight([]byte(encoded), "=\r\n"))
		if err != nil {
			continue // no client can read it either
		}
		text := append(content, mask.Gap) //nolint:gocritic // so that only a flood reaches the end
		within, tags := Redaction{Secrets: r.Secrets}, []mask.Span(nil)
		if !binary {
			within, tags = r, removals(detect.Tags(text))
		}
		spans, names := within.masks(text, tags, true)
		if mask.Flooded(text, spans) {
			return nil, errFlooded
		}
		if len(spans) > 0 {
			masked[string(f.Raw)] = append(base64.StdEncoding.AppendEncode([]byte(`"`), mask.Replace(content, spans)),
				'"')
			found.add(names)
			found.Hidden = found.Hidden || len(tags) > 0
		}
	}
	if len(masked) == 0 {
		return message, nil
	}
	// structuredContent often has the same file again.
	var spans []mask.Span
	for start, end := range stringsOf(message.Raw) {
		if with := masked[string(message.Raw[start:end])]; with != nil {
			spans = append(spans, mask.Span{Start: start, End: end, With: string(with)})
		}
	}
	return mcp.Parse(mask.Replace(message.Raw, spans))
}

func (f *Found) add(names []string) {
	for _, name := range names {
		if !slices.Contains(f.Masked, name) {
			f.Masked = append(f.Masked, name)
		}
	}
}
