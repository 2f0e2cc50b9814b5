// Package results makes a tool's results smaller, holds them to their schema, and watches their shape.
package results

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/policy/outputschema"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// Cap leaves the head of a call's result whose content and structuredContent take more than most
// bytes, and a notice with the path that keep gave the whole. Zero is no limit. With nothing to cut,
// or with an error, it returns answer itself.
func Cap(
	answer *mcp.Message, most int, outputSchema mcp.Value, keep func(whole []byte) (path string, err error),
) (*mcp.Message, error) {
	content, structured := answer.Result.Get("content"), answer.Result.Get("structuredContent")
	if most <= 0 || len(content.Raw)+len(structured.Raw) <= most || !final(answer) {
		return answer, nil
	}
	blocks := content.Items()
	if blocks == nil && content.Present() {
		return answer, nil // the client will refuse it
	}
	file := whole(blocks, structured)
	path, err := keep(file)
	if err != nil {
		return answer, fmt.Errorf("cannot keep the whole of a result over max_result, so it was not cut: %w", err)
	}
	notice := wire.TextBlock(fmt.Sprintf(
		"mcpguard: the call ran, but its result is over max_result, so this is only its start; do not write it back "+
			"as the whole. Read or search all %d bytes in %s", len(file), path))
	const envelope = 100
	room := max(most-len(notice)-envelope, most/2)

	var edits []mcp.Edit
	if share := max(room/2, room-len(content.Raw)); len(structured.Raw) > share {
		mark := outputschema.CutMark + "the rest; do not write this back; the whole result is in " + path + " ]"
		if head := shrink(structured.Raw, share, mark, outputSchema); head != nil {
			edits = append(edits, structured.Replace(head))
			share = min(share, len(head))
		}
		room -= share
	} else {
		room -= len(structured.Raw)
	}
	head, complete := headOfBlocks(blocks, room)
	if complete && edits == nil {
		return answer, nil
	}
	head = slices.Concat([]byte("["), head, notice, []byte("]"))
	if content.Raw != nil {
		return apply(answer, append(edits, content.Replace(head)))
	}
	edited, err := apply(answer, edits)
	if err != nil {
		return answer, err
	}
	return apply(edited,
		[]mcp.Edit{edited.Result.Replace(slices.Concat([]byte(`{"content":`), head, []byte(","),
			edited.Result.Raw[1:]))})
}

// headOfBlocks returns the blocks that fit, each with a comma after it. It ends within the first text
// that does not fit, and passes over any other block that does not.
func headOfBlocks(blocks []mcp.Value, room int) (head []byte, complete bool) {
	complete = true
	for _, block := range blocks {
		if len(head)+len(block.Raw) < room {
			head = append(append(head, block.Raw...), ',')
			continue
		}
		complete = false
		if text := textOf(block); text.Present() {
			if left := room - len(head) - len(block.Raw) + len(text.Raw) - 1; left > 2 {
				// A string that is twice in the block may be cut in either place.
				before, after, _ := bytes.Cut(block.Raw, text.Raw)
				head = slices.Concat(head, before, headOfString(text.Raw, left-1), []byte(`"`), after, []byte(","))
			}
			break
		}
	}
	return head, complete
}

// headOfString returns at most size bytes of a JSON string, without its closing quote. It splits no
// character and no mask: half a mask would not be recognised on its way back to a server.
func headOfString(quoted []byte, size int) []byte {
	const longest = 512
	end := 1
	for end < len(quoted)-1 {
		_, written := wire.Character(quoted[end:])
		if rest := quoted[end:]; bytes.HasPrefix(rest, []byte(mask.Opening)) {
			written = max(written, bytes.IndexByte(rest[:min(len(rest), longest)], ']')+1)
		}
		if end+written > size {
			break
		}
		end += written
	}
	return quoted[:end:end]
}

// whole is a result as a file to read: each text as itself, and all else as JSON with a value on each
// line. A structuredContent that only repeats a text is left out.
func whole(blocks []mcp.Value, structured mcp.Value) []byte {
	var parts [][]byte
	repeats := !structured.Present()
	members, lines := structured.Object().Members, inLines(structured.Raw)
	for _, block := range blocks {
		text := textOf(block)
		if !text.Present() {
			parts = append(parts, inLines(block.Raw))
			continue
		}
		if uri := block.Object().Get("resource").Object().Get("uri"); uri.Present() {
			parts = append(parts, slices.Concat([]byte("resource "), uri.Raw))
		}
		plain := wire.Unquote(text.Raw)
		parts = append(parts, plain)
		repeats = repeats || len(members) == 1 && bytes.Equal(members[0].Raw, text.Raw) ||
			bytes.Equal(inLines(plain), lines)
	}
	if !repeats {
		parts = append(parts, lines)
	}
	return bytes.Join(parts, []byte("\n\n"))
}

// inLines does not indent, which would let deep nesting multiply the size. It is empty for what is not JSON.
func inLines(raw []byte) []byte {
	var lines bytes.Buffer
	_ = json.Indent(&lines, bytes.TrimSpace(raw), "", "")
	return lines.Bytes()
}

// Spool holds the whole of each result that Cap cut.
type Spool struct{ Home home.Dir }

func (s Spool) folder() string { return filepath.Join(string(s.Home), "results") }

// Keep writes a private file with a name that cannot be guessed, in place of the oldest if the spool is full.
func (s Spool) Keep(whole []byte) (string, error) {
	if err := os.MkdirAll(s.folder(), 0o700); err != nil {
		return "", err
	}
	s.prune(limits.SpoolFiles-1, limits.SpoolBytes-int64(len(whole)))
	path := filepath.Join(s.folder(), rand.Text()+".txt")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.Write(whole)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
		return "", err
	}
	return path, nil
}

// Expire removes the files that have had their time.
func (s Spool) Expire() { s.prune(limits.SpoolFiles, limits.SpoolBytes) }

func (s Spool) prune(files int, bytes int64) {
	entries, _ := os.ReadDir(s.folder())
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(info.Name()) == ".txt" {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range found {
		bytes -= info.Size()
		if bytes < 0 || i >= files || time.Since(info.ModTime()) > limits.SpoolLife {
			_ = os.Remove(filepath.Join(s.folder(), info.Name()))
		}
	}
}

const bytesPerToken = 4

// Tokens estimates what a tool's definition costs in a model's context: a token for each four bytes
// of its name, description and input schema as compact JSON. Model APIs take those three, and not
// icons, annotations or an output schema. Anything but a tool's definition is counted whole.
func Tokens(definition []byte) int {
	compact := jsontext.Value(slices.Clone(definition))
	_ = compact.Compact() // what is not JSON stays as it is
	size := len(compact)
	if tool := (mcp.Value{Raw: compact}).Object(); tool.Get("name").Present() {
		for _, member := range tool.Members {
			if name := member.Name(); name != "name" && name != "description" && name != "inputSchema" {
				size -= len(`"":,`) + len(name) + len(member.Raw)
			}
		}
	}
	return (size + bytesPerToken - 1) / bytesPerToken
}
