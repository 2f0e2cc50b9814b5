package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// envLine is NAME=value, where quotes may span lines. One that is commented out still holds its secret.
const envLine = `(?m)^[ \t#]*(?:export[ \t]+)?([A-Za-z_][\w.-]*)[ \t]*=[ \t]*("(?:[^"\\]|\\.)*"|'[^']*'|[^\s#]\S*(?:[ \t]+[^\s#]\S*)*)`

func (s *scanner) envFile(path string) {
	if path == "" || s.envFiles[path] {
		return
	}
	s.envFiles[path] = true
	text, err := readText(path)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			s.cannotRead(path, err)
		}
		return
	}
	s.files++
	var secrets []Finding
	line, counted := 1, 0
	for _, m := range regexp.MustCompile(envLine).FindAllStringSubmatchIndex(text, -1) {
		line, counted = line+strings.Count(text[counted:m[0]], "\n"), m[0]
		if name := text[m[2]:m[3]]; len(detect.InVariable(name, text[m[4]:m[5]])) > 0 {
			secrets = append(secrets, Finding{Place: path, Line: line, Subject: name, Fix: fixStore})
		}
	}
	s.addSecrets(plaintext, path, secrets)
}

// readText reads UTF-8 or, after a byte order mark, the UTF-16 that PowerShell writes.
func readText(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case info.Mode()&fs.ModeNamedPipe != 0: // a password manager serves it, and reading would wait or prompt
		return "", nil
	case !info.Mode().IsRegular() || info.Size() > limits.ConfigBytes:
		return "", fmt.Errorf("not a regular file of at most %d KiB", limits.ConfigBytes>>10)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	text, _, err := transform.String(unicode.BOMOverride(transform.Nop), string(data))
	return text, err
}

// environment reports this process's credentials, as the best guess at those of the editors.
func (s *scanner) environment() {
	if !s.heirs {
		return
	}
	isPassword := func(span detect.Span) bool { return span.Label == "password" }
	for _, pair := range slices.Sorted(slices.Values(s.place.Env)) {
		name, value, _ := strings.Cut(pair, "=")
		// Randomness alone is no sign here: desktops and terminals set many random ids.
		spans := detect.InVariable(name, value)
		if len(spans) > 0 && (detect.CredentialName(name) || detect.Formats([]byte(value)) != nil || slices.ContainsFunc(spans, isPassword)) {
			s.add(inherited, Finding{Place: "environment", Subject: name, Fix: "Stop exporting it, or wrap each server and give it `pass_env = []` in config.toml."})
		}
	}
}
