package scan

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/suggest"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	fixRotate = "Replace the secret at its issuer, since git's history keeps it. "
	fixStore  = "Run `mcpguard secret set NAME`, and write ${secret:NAME} in the server's table in config.toml " +
		"instead."
	fixCopy    = "Delete the copy."
	fixDefault = "Take the default out, or write it in the placeholder's place and run `mcpguard setup`."
)

// server is a definition from any file, with each placeholder as a NUL byte.
type server struct {
	path, name   string
	line         int
	command, url string
	clientSecret string
	locked       bool
	args         []string
	env, headers map[string]string
	secretArgs   map[int]bool // the arguments with a placeholder that is known to bring a secret
}

func (v server) finding(key, fix string) Finding {
	return Finding{Place: v.path, Line: v.line, Subject: v.name + key, Fix: fix}
}

// secretKeys lists the keys that have a secret written out.
func (v server) secretKeys() (keys []string) {
	note := func(key string, spans []detect.Span) {
		if len(spans) > 0 {
			keys = append(keys, key)
		}
	}
	note(".command", detect.InArgs([]string{v.command})[0]) // some editors take a whole command line
	for i, spans := range detect.InArgs(v.args) {
		note(fmt.Sprintf(".args[%d]", i), spans)
	}
	for _, name := range sortedKeys(v.env) {
		note(".env."+name, detect.InVariable(name, v.env[name]))
	}
	note(".url", detect.InURL(v.url))
	note(".oauth.client_secret", detect.InVariable("client_secret", v.clientSecret))
	for _, name := range sortedKeys(v.headers) {
		note(".headers."+name, detect.InHeader(name, v.headers[name]))
	}
	return keys
}

// addSecrets reports one file's secrets. Git is asked only about a file that has some.
func (s *scanner) addSecrets(k kind, path string, findings []Finding) {
	inGit := len(findings) > 0 && s.place.Tracks(path)
	for _, f := range findings {
		if inGit {
			k, f.Fix = tracked, fixRotate+f.Fix
		}
		s.add(k, f)
	}
}

func (v server) secrets(fix string) (findings []Finding) {
	for _, key := range v.secretKeys() {
		findings = append(findings, v.finding(key, fix))
	}
	return findings
}

// launch judges how a server is started.
func (s *scanner) launch(v server) {
	if v.command == "" {
		return
	}
	filled := make([]string, len(v.args))
	for i, arg := range v.args {
		filled[i] = strings.ReplaceAll(arg, "\x00", "value")
	}
	for i, spans := range detect.InArgs(filled) {
		if len(spans) > 0 || v.secretArgs[i] {
			s.add(argument, v.finding(fmt.Sprintf(".args[%d]", i),
				"Pass it in env instead, if the server can read it from a variable."))
		}
	}
	command := append([]string{v.command}, v.args...)
	if !v.locked && packages.Unpinned(command) {
		s.add(floating, v.finding("", "Run `mcpguard harden`, or name an exact version: package@1.2.3 for npx, "+
			"package==1.2.3 for uvx."))
	}
	s.commands = append(s.commands, command)
}

func (s *scanner) editorFile(file *editors.File) {
	var secrets []Finding
	for _, e := range s.entries(file) {
		v, fix := s.fromEntry(file, e), wrapFix(file, e)
		if _, wrapped := e.Connects(); wrapped {
			fix = fixStore
		} else if !e.Disabled {
			s.add(bypass, v.finding("", fix))
			s.heirs = s.heirs || v.command != "" && !filtersEnvironment(file.Editor)
		}
		secrets = append(secrets, v.secrets(fix)...)
		secrets = append(secrets, s.inDefaults(file, e, fixDefault)...)
		if !e.Disabled {
			s.launch(v)
		}
		s.envFile(e.EnvFile)
	}
	s.addSecrets(plaintext, file.Path, append(secrets, inComments(file.Path, file.Comments())...))

	for _, old := range file.Backups() {
		secrets = nil
		for _, e := range s.entries(old) {
			secrets = slices.Concat(secrets, s.fromEntry(old, e).secrets(fixCopy), s.inDefaults(old, e, fixCopy))
		}
		for _, f := range inComments(old.Path, old.Comments()) {
			f.Fix = fixCopy
			secrets = append(secrets, f)
		}
		s.addSecrets(backup, old.Path, secrets)
	}
}

func (s *scanner) entries(file *editors.File) []*editors.Entry {
	if file.Err != nil {
		s.cannotRead(file.Path, file.Err)
	} else {
		s.files++
	}
	return file.Entries
}

// filtersEnvironment reports whether an editor keeps its credentials from the servers that it starts.
func filtersEnvironment(editor string) bool { return editor == "Codex" || editor == "Gemini CLI" }

func wrapFix(file *editors.File, e *editors.Entry) string {
	flags := ""
	if file.Project != "" {
		flags = " --project"
	}
	switch {
	case e.Unfit != "":
		return "Move it with `mcpguard add`. Setup cannot: " + e.Unfit + "."
	case e.Caution != "":
		return "Run `mcpguard setup" + flags + " NAME`, but mind: " + e.Caution + "."
	case e.URL.Raw() != "" && (e.OAuth || len(e.Headers) == 0 && len(detect.InURL(e.URL.Blanked())) == 0):
		flags += " --login"
	}
	return "Run `mcpguard setup" + flags + "`."
}

// inComments reports the secrets in a text that has only a file's comments, each on its own line still.
func inComments(path, comments string) (findings []Finding) {
	line, counted := 1, 0
	for _, span := range detect.InComments(comments) {
		line, counted = line+strings.Count(comments[counted:span.Start], "\n"), span.Start
		fix := "Delete it from the comment."
		findings = append(findings, Finding{Place: path, Line: line, Subject: "comment." + span.Label, Fix: fix})
	}
	return findings
}

// inDefaults reports the keys with a secret in a placeholder's default, by its place or by its variable's name.
func (s *scanner) inDefaults(file *editors.File, e *editors.Entry, fix string) []Finding {
	plain := s.fromEntry(file, e).secretKeys()
	v := s.spelled(file, e, editors.Value.Defaulted)
	keys := v.secretKeys()
	byName := func(key string, value editors.Value) {
		for _, p := range value {
			if len(detect.InVariable(p.Variable, p.Default)) > 0 {
				keys = append(keys, key)
			}
		}
	}
	byName(".url", e.URL)
	for i, arg := range e.Args {
		byName(fmt.Sprintf(".args[%d]", i), arg)
	}
	for _, name := range sortedKeys(e.Env) {
		byName(".env."+name, e.Env[name])
	}
	for _, name := range sortedKeys(e.Headers) {
		byName(".headers."+name, e.Headers[name])
	}
	var findings []Finding
	for _, key := range keys {
		if !slices.Contains(plain, key) {
			findings = append(findings, v.finding(key, fix))
		}
	}
	return findings
}

func (s *scanner) fromEntry(file *editors.File, e *editors.Entry) server {
	return s.spelled(file, e, editors.Value.Blanked)
}

func (s *scanner) spelled(file *editors.File, e *editors.Entry, spell func(editors.Value) string) server {
	v := server{
		path: file.Path, name: e.Name, line: e.Line, command: spell(e.Command), url: spell(e.URL),
		env: blanked(e.Env, spell), headers: blanked(e.Headers, spell), secretArgs: map[int]bool{},
		clientSecret: spell(e.Client.Secret),
	}
	if e.Folder != file.Project { // one file has a server of this name for several projects
		v.name = s.short(e.Folder) + ":" + e.Name
	}
	for i, arg := range e.Args {
		v.args = append(v.args, spell(arg))
		v.secretArgs[i] = slices.ContainsFunc(arg, func(p editors.Piece) bool {
			return detect.CredentialName(p.Variable)
		})
	}
	return v
}

func (s *scanner) ownConfig(path string, cfg *config.Config) {
	var secrets []Finding
	for _, name := range sortedKeys(cfg.Servers) {
		own := cfg.Servers[name]
		v := server{
			path: path, name: name, command: own.Command, url: config.Blanked(own.URL),
			clientSecret: config.Blanked(own.OAuth.ClientSecret),
			env:          blanked(own.Env, config.Blanked), headers: blanked(own.Headers, config.Blanked),
			secretArgs: map[int]bool{}, locked: own.Locked != "",
		}
		for i, arg := range own.Args {
			v.args = append(v.args, config.Blanked(arg))
			alone := config.Server{Launch: config.Launch{Args: []string{arg}}}
			v.secretArgs[i] = len(alone.SecretNames()) > 0
		}
		secrets = append(secrets, v.secrets(fixStore)...)
		s.launch(v)
		s.heirs = s.heirs || !own.Remote() && own.PassEnv == nil && own.Sandbox == nil
		if !own.Remote() && own.Sandbox == nil && len(own.SecretNames()) > 0 && !suggest.InContainer(own) &&
			s.place.GOOS != "windows" {
			s.add(unconfined, v.finding("", "Run `mcpguard sandbox suggest NAME`."))
		}
	}
	for _, name := range sortedKeys(cfg.Secrets) {
		v := server{path: path, name: "secrets." + name}
		if len(slices.Concat(detect.InArgs(cfg.Secrets[name].Command)...)) > 0 {
			secrets = append(secrets,
				v.finding(".command", "Let the command read its credential from a file or its own login."))
		}
	}
	text, _ := readText(path) // one that cannot be read has been reported
	s.addSecrets(plaintext, path, append(secrets, inComments(path, editors.TOMLComments(text))...))
}

func blanked[V any](values map[string]V, blank func(V) string) map[string]string {
	out := make(map[string]string, len(values))
	for name, value := range values {
		out[name] = blank(value)
	}
	return out
}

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
	for _, setting := range editors.ParseEnv(text) { // one that is commented out still holds its secret
		if len(detect.InVariable(setting.Name, setting.Value)) > 0 {
			secrets = append(secrets, Finding{Place: path, Line: setting.Line, Subject: setting.Name, Fix: fixStore})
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
	return string(disk.Text(data)), err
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
		if len(spans) > 0 && (detect.CredentialName(name) || detect.Formats([]byte(value)) != nil ||
			slices.ContainsFunc(spans, isPassword)) {
			s.add(inherited, Finding{
				Place: "environment", Subject: name,
				Fix: "Stop exporting it, or wrap each server and give it `pass_env = []` in config.toml.",
			})
		}
	}
}
