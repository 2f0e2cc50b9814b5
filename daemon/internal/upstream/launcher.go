// Package upstream turns a server's definition into a connection to it.
package upstream

import (
	"context"
	"io"
	"log/slog"
	"strings"

	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/control"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/internal/secrets"
	"github.com/mcpguard/mcpguard/mcp"
)

// Launcher starts servers. Every secret that it hands out is masked from then on.
type Launcher struct {
	Home    home.Dir
	Secrets *mask.Set
	Log     *slog.Logger
}

// Start reads the server's secrets and starts it in the origin's folder and environment.
func (l *Launcher) Start(ctx context.Context, cfg *config.Config, origin *control.Origin, stderr io.Writer) (mcp.Conn, error) {
	server, env := cfg.Servers[origin.Server], origin.Env.Strings()
	filled, err := server.Fill(config.Slots{
		Cwd: string(origin.Cwd), Env: env, Args: origin.Args.Strings(),
		Secret: func(name string) (string, error) {
			value, err := secrets.Read(ctx, l.Home, cfg, name, env)
			if err == nil {
				l.Secrets.Add(name, value, variablesWith(server, name)...)
			}
			return value, err
		},
	})
	if err != nil {
		return nil, err
	}
	return l.startChild(filled, origin.Umask, stderr)
}

// variablesWith lists the KEY of each KEY=value by which a server gets a secret.
func variablesWith(server *config.Server, secret string) []string {
	reference := "${secret:" + secret + "}"
	var names []string
	add := func(assignment string) {
		if before, _, found := strings.Cut(assignment, "="+reference); found {
			names = append(names, before[strings.LastIndexAny(before, " ;&?=")+1:])
		}
	}
	for name, value := range server.Env {
		add(name + "=" + value)
	}
	for _, arg := range server.Args {
		add(arg)
	}
	return names
}
