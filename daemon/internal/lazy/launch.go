package lazy

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// launch is all on our side that can change what a server says of itself.
type launch struct {
	Definition     config.Launch
	Filled         config.Filled
	Folder         string
	Files          []string // the program, and the files among its arguments, each with its size and time
	Secrets        []string
	Login          string
	Redact, Except []string // what is recorded has been masked
}

// Launch is a digest of how the origin's server would be started now. It reads no secret, and is
// empty if the start would plainly fail.
func (s *Shelf) Launch(cfg *config.Config, origin *control.Origin) string {
	server := cfg.Servers[origin.Server]
	if server == nil {
		return ""
	}
	l := launch{Definition: server.Launch, Folder: string(origin.Cwd), Redact: server.Redact, Except: server.RedactExcept}
	var err error
	l.Filled, err = server.Fill(config.Slots{
		Cwd: l.Folder, Env: origin.Env.Strings(), Args: origin.Args.Strings(),
		Secret: func(name string) (string, error) { return name, nil },
	})
	if err != nil || errors.Join(s.addSecrets(&l, cfg, server), s.addLogin(&l, cfg, server), addFiles(&l, server)) != nil {
		return ""
	}
	// The rest of an editor's environment differs at each of its starts, and so may its PATH.
	basic, named := server.SplitEnvironment(origin.Env.Strings())
	for name := range server.Env {
		named = append(named, name+"="+proc.Getenv(l.Filled.Env, name))
	}
	l.Filled.Env = slices.DeleteFunc(slices.Concat(basic, named), func(v string) bool { return strings.HasPrefix(strings.ToUpper(v), "PATH=") })
	slices.Sort(l.Filled.Env)
	text, _ := json.Marshal(l) // plain data
	return digest(string(text))
}

func (s *Shelf) addSecrets(l *launch, cfg *config.Config, server *config.Server) error {
	names := server.SecretNames()
	if len(names) == 0 {
		return nil
	}
	_, unusable := secrets.Check(s.Home, cfg, server)
	entries, err := secrets.List(s.Home, cfg)
	for _, entry := range entries {
		if slices.Contains(names, entry.Name) {
			l.Secrets = append(l.Secrets, fmt.Sprintf("%s %d %q", entry.Name, entry.Updated.UnixNano(), cfg.Secrets[entry.Name].Command))
		}
	}
	return errors.Join(unusable, err)
}

func (s *Shelf) addLogin(l *launch, cfg *config.Config, server *config.Server) error {
	if !server.Remote() {
		return nil
	}
	held, err := logins.Status(s.Home, cfg)
	for _, login := range held {
		if login.Server == server.Name {
			l.Login = fmt.Sprintf("%s %t %q %q %s", login.ID, login.LoggedIn, login.Scopes, login.Wider, login.Need)
		}
	}
	return err
}

// addFiles lets whoever works on a server see its new tools at the next start.
func addFiles(l *launch, server *config.Server) error {
	if server.Remote() {
		return nil
	}
	program, err := proc.LookPath(l.Filled.Command, l.Filled.Dir, l.Filled.Env)
	for _, path := range append([]string{program}, l.Filled.Args...) {
		if !filepath.IsAbs(path) {
			path = filepath.Join(l.Filled.Dir, path)
		}
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			path, _ = filepath.EvalSymlinks(path) // version managers make a link for each shell
			l.Files = append(l.Files, fmt.Sprintf("%s %d %d", path, info.Size(), info.ModTime().UnixNano()))
		}
	}
	return err
}
