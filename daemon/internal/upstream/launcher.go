// Package upstream turns a server's definition into a connection to it.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/vault/logins"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/mcp"
)

// Launcher starts servers. Every secret that it hands out is masked from then on.
type Launcher struct {
	Home    home.Dir
	Secrets *mask.Set
	Logins  *logins.Keeper
	Log     *slog.Logger
	Record  func(audit.Record) error

	confined confinements
	blocked  blocked
}

// Start reads the server's secrets and starts it in the origin's folder and environment, or
// prepares to call its URL.
func (l *Launcher) Start(ctx context.Context, cfg *config.Config, origin *control.Origin, stderr io.Writer) (mcp.Conn, error) {
	server, env := cfg.Servers[origin.Server], origin.Env.Strings()
	l.LearnGiven(cfg, origin) // again: the config may have changed since the session began
	slots := config.Slots{
		Cwd: string(origin.Cwd), Env: env, Args: origin.Args.Strings(),
		Secret: func(name string) (string, error) { return l.secret(ctx, cfg, server, name, env) },
	}
	var filled config.Filled
	var box *confinement
	var err error
	if server.Sandbox == nil {
		filled, err = server.Fill(slots)
		filled.Env = append(filled.Env, sandbox.KeptData(l.Home, server, filled.Env)...) // the last counts
	} else {
		box, filled, err = l.confine(ctx, cfg, origin, slots)
	}
	if errors.Is(err, config.ErrNoVariable) && origin.Token != "" {
		return nil, fmt.Errorf("server %s needs a variable, and a token keeps those only until the daemon restarts; "+
			"make a new token with the variable set, or use ${secret:NAME}", server.Name)
	}
	if err != nil {
		return nil, err
	}
	if server.Remote() {
		return l.openRemote(cfg, server, filled, env)
	}
	conn, err := l.startChild(filled, box, origin, stderr)
	if err != nil {
		box.close()
	}
	return conn, err
}

func (l *Launcher) secret(ctx context.Context, cfg *config.Config, server *config.Server, name string, env []string) (string, error) {
	value, err := secrets.ReadFor(ctx, l.Home, cfg, server, name, env)
	if err == nil {
		l.learn(cfg, name, value)
	}
	return value, err
}
