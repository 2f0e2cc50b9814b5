package editors

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
)

// HookFile is where a hook of ours goes for an editor, and whether that editor is installed.
func (p Place) HookFile(name string) (path string, installed bool) {
	var folder string
	var signs []string // beside the folder
	switch name {
	case claudeCode.name:
		folder, path, signs = p.folder("CLAUDE_CONFIG_DIR", ".claude"), "settings.json", claudeCode.userFiles(p)
	case codex.name:
		folder, path = p.folder("CODEX_HOME", ".codex"), "hooks.json"
	case gemini.name:
		folder, path = filepath.Join(p.folder("GEMINI_CLI_HOME"), ".gemini"), "settings.json"
	case opencode.name:
		folder, path = filepath.Join(p.xdg(), "opencode"), "plugins/mcpguard.js"
	case cursor.name:
		folder, path = filepath.Join(p.Home, ".cursor"), "hooks.json"
	case vsCode.name:
		return filepath.Join(p.Home, ".copilot/hooks/mcpguard.json"), slices.ContainsFunc(p.workbenches(), exists)
	default: // Copilot CLI, whose folder may be there only for VS Code
		folder = p.folder("COPILOT_HOME", ".copilot")
		return filepath.Join(folder, "hooks/mcpguard.json"),
			slices.ContainsFunc(under(folder, "config.json", "settings.json", copilotFile), exists)
	}
	return filepath.Join(folder, path), slices.ContainsFunc(append(signs, folder), exists)
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// Rewrite replaces a file of an editor's that may list no servers, with the care of File.Edit.
func (p Place) Rewrite(ctx context.Context, name, path string, change func(old []byte) ([]byte, error)) error {
	return (&File{Editor: name, Path: path, editor: new(editor)}).rewrite(ctx, change)
}

// SetHooks makes the handlers the only ones under "hooks" that have the mark, one for each event. Every other byte
// stays, and to set none gives back the text from before the first were set.
func SetHooks(content []byte, mark string, handlers map[string]table) ([]byte, error) {
	for {
		d, err := parseJSON(content)
		if err != nil {
			return nil, err
		}
		text, err := d.nextHookEdit(mark, handlers)
		if text == "" {
			return content, err
		}
		content = d.encoding.Encode([]byte(text))
	}
}

// nextHookEdit returns the text after one step towards that, or "" if none is left.
func (d *jsonDocument) nextHookEdit(mark string, handlers map[string]table) (string, error) {
	events, err := d.keys("hooks")
	if err != nil {
		return "", err
	}
	text, l := string(d.text), layout{"\n", "  "}
	if d.root.EndOffset > len(text) { // it has only comments
		return text + "\n{}\n", nil
	} else if root, is := d.root.Value.(*hujson.Object); is && len(root.Members) > 0 {
		l = d.layoutOf(&d.root)
	}
	missing := maps.Clone(handlers)
	for _, event := range events {
		node, _ := d.find([]string{"hooks", event})
		list, _ := node.Value.(*hujson.Array)
		for i := 0; list != nil && i < len(list.Elements); i++ {
			item := &list.Elements[i]
			have, _ := decodeStrictly(item)
			if !strings.Contains(d.textOf(item), mark) || !onlyOurs(have, mark) {
				continue
			}
			if missing[event] != nil && equal(have, missing[event]) {
				delete(missing, event)
				continue
			}
			if len(list.Elements) > 1 {
				return withoutItem(text, list, i), nil
			}
			path := []string{"hooks", event}
			return l.applyToFile(text, tomledit.Change{Path: path[:min(len(events), 2)]})
		}
	}
	if len(missing) == 0 {
		return "", nil
	}
	event := slices.Min(slices.Collect(maps.Keys(missing)))
	node, _ := d.find([]string{"hooks", event})
	if node == nil || node.Value.Kind() == 'n' || len(strings.Trim(d.textOf(node), "[] \t\r\n")) == 0 {
		change := tomledit.Change{Path: []string{"hooks", event}, Content: []any{missing[event]}}
		if len(events) == 0 {
			change = tomledit.Change{Path: change.Path[:1], Content: table{event: change.Content}}
		}
		return l.applyToFile(text, change)
	}
	list, is := node.Value.(*hujson.Array)
	if !is {
		return "", fmt.Errorf("line %d: a list in brackets belongs here", d.lineAt(node.StartOffset))
	}
	if len(list.Elements) == 0 {
		return text[:node.StartOffset+1] + l.render(missing[event], "") + text[node.StartOffset+1:], nil
	}
	last, lineBreak := list.Elements[len(list.Elements)-1], ""
	if indent, ok := indentOf(last.BeforeExtra); ok {
		lineBreak = l.newline + indent
	}
	return text[:last.EndOffset] + "," + cmp.Or(lineBreak, " ") + l.render(missing[event], lineBreak) +
		text[last.EndOffset:], nil
}

// onlyOurs is false for a group to which the user has added a handler.
func onlyOurs(group any, mark string) bool {
	members, _ := group.(table)
	handlers, _ := members["hooks"].([]any)
	return !slices.ContainsFunc(handlers, func(handler any) bool { return !strings.Contains(fmt.Sprint(handler), mark) })
}

// withoutItem keeps the comments around it.
func withoutItem(text string, list *hujson.Array, i int) string {
	item := list.Elements[i]
	if i == 0 {
		comma := commaAfter(text, item.EndOffset)
		return text[:item.StartOffset] + text[item.EndOffset:comma] + strings.TrimLeft(text[comma+1:], " \t\r\n")
	}
	comma := commaAfter(text, list.Elements[i-1].EndOffset)
	between := text[comma+1 : item.StartOffset]
	if strings.TrimSpace(between) == "" {
		between = ""
	}
	return text[:comma] + between + text[item.EndOffset:]
}

// applyToFile is apply for a text that may end in a comment.
func (l layout) applyToFile(text string, change tomledit.Change) (string, error) {
	text, err := l.apply(text+"\n", change)
	return strings.TrimSuffix(text, "\n"), err
}
