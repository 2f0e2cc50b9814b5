package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire"
	"github.com/mcpguard/mcpguard/mcp"
)

// Agents spell the same few arguments in these ways.
const (
	pathKeys    = "file_path filePath absolute_path notebook_path path paths dir_path include edits replacements"
	contentKeys = "content contents new_string newString new_str file_text new_source code edits replacements"
	patchKeys   = "command patchText input patch"
)

var address = textutil.LazyRegexp(`(?i)[a-z][a-z0-9+.-]*://\S+`)

// arguments are the call's, by our names, with each path absolute.
func (e *event) arguments(project string) ([]byte, error) {
	cwd := absolute(cmp.Or(e.cwd, project), project)
	var members [][]byte
	add := func(name string, values ...string) {
		if len(values) == 1 {
			members = append(members, wire.Member(name, wire.Quote(values[0])))
		} else if len(values) > 1 {
			list, _ := json.Marshal(values) //nolint:errchkjson // text
			members = append(members, wire.Member(name, list))
		}
	}
	switch e.tool {
	case "shell":
		if socket := object(e.input, "ws"); socket.Present() {
			e.tool, e.input = "fetch", socket
			return e.arguments(project)
		}
		if words := texts(e.input, "command"); len(words) > 0 {
			add("command", strings.Join(words, " "))
		}
		if cwd = absolute(text(e.input, "workdir", "dir_path", "cwd"), cwd); cwd != project && members != nil {
			add("cwd", cwd)
		}
	case "read", "write":
		paths, content := texts(e.input, pathKeys), texts(e.input, contentKeys)
		if e.tool == "write" && paths == nil {
			paths, content = readPatch(strings.Join(texts(e.input, patchKeys), "\n"))
		} else if paths == nil && e.input.Present() && len(texts(e.input, "pattern query")) > 0 {
			paths = []string{cwd}
		}
		for i, path := range paths {
			paths[i] = absolute(path, cwd)
		}
		if add("path", slices.Compact(paths)...); e.tool == "write" && paths != nil {
			add("content", strings.Join(content, "\n"))
		}
	case "fetch":
		prose := text(e.input, "prompt")
		if urls := texts(e.input, "url urls"); urls != nil {
			add("url", urls...)
		} else if urls = address().FindAllString(prose, -1); urls != nil {
			add("url", urls...)
		} else if prose != "" {
			add("url", prose)
		}
	case "search":
		add("query", texts(e.input, "query search_term")...)
	}
	if members == nil {
		return nil, errors.New("the " + e.tool + " tool's arguments are missing, or have names that are not known")
	}
	return fmt.Appendf(nil, "{%s}", slices.Concat(members...)[1:]), nil
}

// texts gathers what the keys hold, through lists and their objects.
func texts(o mcp.Object, keys string) []string { return textsWithin(o, keys, limits.RuleLists) }

func textsWithin(o mcp.Object, keys string, lists int) (found []string) {
	for key := range strings.FieldsSeq(keys) {
		if text, isText := o.Get(key).Text(); isText && (key != "include" || o.Get("pattern").Raw == nil) {
			found = append(found, text)
		}
		for _, item := range o.Get(key).Items() {
			if text, isText := item.Text(); isText {
				found = append(found, text)
			} else if lists > 1 { // each level reads all below it again, and no tool has more than one
				found = append(found, textsWithin(item.Object(), strings.TrimSuffix(keys, " edits replacements"), lists-1)...)
			}
		}
	}
	return found
}

// absolute does not clean, which would change what .. means after a link.
func absolute(path, folder string) string {
	switch {
	case path == "" || path == ".":
		return folder
	case filepath.IsAbs(path) || path == "~" || strings.HasPrefix(path, "~/"):
		return path
	}
	return folder + string(filepath.Separator) + path
}

// readPatch finds the files of a patch in Codex's form, and the lines that it adds.
func readPatch(patch string) (paths, added []string) {
	for line := range strings.Lines(patch) {
		line = strings.TrimRight(line, "\r\n")
		for _, head := range []string{"*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"} {
			if path, found := strings.CutPrefix(strings.TrimSpace(line), head); found {
				paths = append(paths, strings.TrimSpace(path))
			}
		}
		if text, adds := strings.CutPrefix(line, "+"); adds {
			added = append(added, text)
		}
	}
	return paths, added
}
