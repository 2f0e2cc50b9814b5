package upstream

import (
	"path/filepath"
	"slices"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

// locked finds a server's tree, and takes its data along. It is nil for a server that has none.
func (l *Launcher) locked(server *config.Server, origin *control.Origin, slots config.Slots) (*packages.Locked, error) {
	if server.Locked == "" {
		return nil, nil
	}
	locked, err := packages.Find(l.Home, server)
	if err != nil || origin.Trial != nil || sandbox.DataVariable(server) == "" {
		return locked, err
	}
	slots.Secret = func(string) (string, error) { return "", nil }
	written, err := server.Fill(slots)
	if err != nil {
		return nil, err
	}
	return locked, sandbox.MoveData(l.Home, server, written, slots.Env)
}

// lease keeps a process's tree from being swept.
func (l *Launcher) lease(filled config.Filled) (release func(), err error) {
	if len(filled.Code) == 0 {
		return func() {}, nil
	}
	return packages.Lease(l.Home, filepath.Base(filepath.Dir(filled.Code[0])))
}

// blinded is a server whose code the user has yet to accept. It can read what its own walls grant, and has
// stand-ins for a host that does not exist.
func blinded(server *config.Server) *config.Server {
	walls := &config.Sandbox{Broker: map[string][]string{}}
	if own := server.Sandbox; own != nil {
		walls.Read, walls.Fixed = slices.Concat(own.Read, own.Write), own.Fixed
		walls.Rehearsal = own.Fenced() && own.Hardened() // whose closed places stay closed
		walls.Partial = own.Partial && slices.Contains(sandbox.Describe(server).Enforced, "files")
	}
	for _, name := range server.SecretNames() {
		walls.Broker[name] = []string{"trial.invalid"}
	}
	return server.With(config.Hardening{Sandbox: walls, Locked: server.Locked})
}

// owner is the server whose cache and data a sandbox gets.
func owner(server *config.Server, origin *control.Origin) *config.Server {
	if !origin.Blind {
		return server
	}
	return &config.Server{Name: ".trial", Launch: config.Launch{
		Args: []string{"-" + server.Locked}, Sandbox: server.Sandbox,
	}}
}

// withhold masks the secrets that are written out in the config, or that the session has brought.
func (l *Launcher) withhold(lists ...[]string) {
	for _, list := range lists {
		for i, text := range list {
			list[i] = l.Secrets.Text(text)
		}
	}
}
