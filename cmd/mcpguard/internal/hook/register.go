package hook

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Site is the file in which an editor is told to run the hook.
type Site struct {
	Editor   string `json:"editor"`
	Path     string `json:"file"`
	On       bool   `json:"registered"`
	Enforces string `json:"enforces"`

	dialect string
	place   editors.Place
	content []byte
}

// Sites has one for each editor that is installed and has hooks. Copilot CLI and VS Code share theirs.
func Sites(p editors.Place) (found []Site) {
	for _, s := range []Site{
		{Editor: "Claude Code", dialect: claude.name, Enforces: "refuse, ask, mask"},
		{Editor: "Codex", dialect: codex.name, Enforces: "refuse, mask; once you trust them in /hooks"},
		{Editor: "Gemini CLI", dialect: gemini.name, Enforces: "refuse, mask"},
		{Editor: "opencode", dialect: opencode.name, Enforces: "refuse, mask"},
		{Editor: "Cursor", dialect: cursor.name, Enforces: "refuse; by its docs, not run"},
		{Editor: "Copilot CLI", dialect: copilot.name, Enforces: "refuse, ask, mask; by its docs, not run"},
		{Editor: "VS Code", dialect: vsCode.name, Enforces: "refuse, ask; by its docs, not run"},
	} {
		var installed bool
		if s.Path, installed = p.HookFile(s.Editor); installed {
			s.content, _ = disk.Head(s.Path, limits.EditorFileBytes) // an edit says why it cannot be read
			s.place, s.On = p, bytes.Contains(s.content, []byte(s.mark()))
			if s.On && switchedOff().Match(s.content) {
				s.Enforces = "nothing: its settings switch hooks off"
			}
			found = append(found, s)
		}
	}
	return found
}

var switchedOff = textutil.LazyRegexp(`"disableAllHooks"\s*:\s*true|"hooksConfig"\s*:\s*\{[^{}]*"enabled"\s*:\s*false`)

// Twin is Hook.Twin for a hook that is registered for one dialect. Others run the hooks in Claude Code's file too.
func Twin(p editors.Place, registered string) func(dialect string) bool {
	return func(dialect string) bool {
		return registered == claude.name && dialect != claude.name && dialect != codex.name &&
			slices.ContainsFunc(Sites(p), func(s Site) bool { return s.On && s.dialect == dialect })
	}
}

func (s Site) owner() string {
	if s.dialect == vsCode.name {
		return copilot.name
	}
	return s.dialect
}

// mark tells our handlers from the user's.
func (s Site) mark() string { return "--for=" + s.owner() }

// whole reports whether the file is ours alone.
func (s Site) whole() bool { return s.owner() == copilot.name || s.dialect == opencode.name }

//go:embed opencode.js
var plugin string

// The commands do nothing once the program is gone, so that its removal locks nobody out of their agent.
func posix(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = textutil.ShellWord(filepath.ToSlash(word))
	}
	return "[ ! -x " + words[0] + " ] || exec " + strings.Join(words, " ")
}

func powershell(command []string) string {
	words := make([]string, len(command))
	for i, word := range command {
		words[i] = "'" + strings.NewReplacer("'", "''", "’", "’’", "‘", "‘‘").Replace(word) + "'"
	}
	return "if (Test-Path -LiteralPath " + words[0] + ") { & " + strings.Join(words, " ") + "; exit $LASTEXITCODE }"
}

type table = map[string]any

// handlers is what to add to the list of each event.
func (s Site) handlers(command []string) map[string]table {
	line, seconds := posix(command), int(limits.HookWait.Seconds())+5
	if s.place.GOOS == "windows" && s.dialect != claude.name { // which has Git's bash
		line = powershell(command)
	}
	handler, before, after := table{"type": "command", "command": line, "timeout": seconds}, "PreToolUse", "PostToolUse"
	switch s.owner() {
	case claude.name:
		handler["onFailure"] = "block"
	case gemini.name:
		handler["name"], handler["timeout"], before, after = "mcpguard", 1000*seconds, "BeforeTool", "AfterTool"
	case cursor.name:
		return map[string]table{"preToolUse": {"command": line, "timeout": seconds}}
	case copilot.name:
		handler = table{"type": "command", "bash": posix(command), "powershell": powershell(command), "timeoutSec": seconds}
		return map[string]table{"preToolUse": handler, "postToolUse": handler}
	}
	return map[string]table{
		before: {"matcher": Matcher(s.dialect, false), "hooks": []any{handler}},
		after:  {"matcher": Matcher(s.dialect, true), "hooks": []any{handler}},
	}
}

// With returns the file with a hook that runs the command, or with none if that is nil. Ours is then empty.
func (s Site) With(content []byte, command []string) ([]byte, error) {
	var handlers map[string]table
	if command != nil {
		command = slices.Insert(slices.Clone(command), 1, "hook", s.mark())
		handlers = s.handlers(command)
	}
	switch {
	case s.whole() && command == nil:
		return nil, nil
	case s.dialect == opencode.name:
		words, err := json.Marshal(command)
		return []byte(strings.NewReplacer("COMMAND", string(words), "MATCHER",
			`"`+Matcher(s.dialect, false)+`"`).Replace(plugin)), err
	case s.whole() || len(content) == 0:
		content = s.blank()
	}
	return editors.SetHooks(content, s.mark(), handlers)
}

func (s Site) blank() []byte {
	if s.dialect == cursor.name || s.whole() {
		return []byte("{\n  \"version\": 1\n}\n")
	}
	return []byte("{}\n")
}

// Current reports whether the file, as it was found, runs just this command.
func (s Site) Current(command []string) (bool, error) {
	content, err := s.With(s.content, command)
	return bytes.Equal(content, s.content), err
}

// Exists reports whether there was a file.
func (s Site) Exists() bool { return s.content != nil }

// Register has the editor run the command, which is mcpguard and its flags, beside the user's own hooks.
func (s Site) Register(ctx context.Context, command []string) error {
	if _, err := os.Lstat(s.Path); errors.Is(err, fs.ErrNotExist) {
		content, err := s.With(nil, command)
		if err != nil {
			return err
		}
		return disk.Write(s.Path, content)
	}
	return s.place.Rewrite(ctx, s.Editor, s.Path, func(old []byte) ([]byte, error) { return s.With(old, command) })
}

// Remove takes the hook out again. A file that was made for it goes too, unless it has other things by now.
func (s Site) Remove(ctx context.Context, made bool) error {
	content, err := s.With(s.content, nil)
	if err == nil && (s.whole() || made && bytes.Equal(content, s.blank())) {
		if err := os.Remove(s.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		_ = os.Remove(filepath.Dir(s.Path)) // if it is empty
		return nil
	}
	return s.place.Rewrite(ctx, s.Editor, s.Path, func(old []byte) ([]byte, error) { return s.With(old, nil) })
}
