// Package upstream turns a server's definition into a connection to it.
package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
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
func (l *Launcher) Start(
	ctx context.Context, cfg *config.Config, origin *control.Origin, stderr io.Writer,
) (mcp.Conn, error) {
	server := cfg.Servers[origin.Server]
	if origin.Inspect && origin.Trial != nil {
		server = server.With(*origin.Trial)
	}
	l.LearnGiven(cfg, origin) // again: the config may have changed since the session began
	cwd, env := server.Steady(string(origin.Cwd), origin.Env.Strings())
	slots := config.Slots{
		Cwd: cwd, Env: env, Args: origin.Args.Strings(),
		Secret: func(name string) (string, error) { return l.secret(ctx, cfg, server, name, env) },
	}
	locked, err := l.locked(server, origin, slots)
	if err != nil {
		return nil, err
	}
	server, err = beside(server, slots, origin.Beside)
	if err != nil {
		return nil, err
	}
	if origin.Blind {
		server = blinded(server)
	}
	var filled config.Filled
	var box *confinement
	if server.Sandbox == nil {
		filled, err = server.Fill(slots)
		if err == nil {
			filled = locked.Launch(filled)
		}
		filled.Env = append(filled.Env, sandbox.KeptData(l.Home, server, filled.Env)...) // the last counts
	} else {
		box, filled, err = l.confine(ctx, cfg, new(*server), locked, origin, slots)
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
	if origin.Blind {
		l.withhold(filled.Env, filled.Args)
	}
	conn, err := l.startChild(filled, box, origin, stderr)
	if err != nil {
		box.close()
	}
	return conn, err
}

func (l *Launcher) secret(
	ctx context.Context, cfg *config.Config, server *config.Server, name string, env []string,
) (string, error) {
	value, err := secrets.ReadFor(ctx, l.Home, cfg, server, name, env)
	if err == nil {
		l.learn(cfg, name, value)
	}
	return value, err
}

// LearnStored masks all that the keystore holds, whether or not a server that uses it has started.
func (l *Launcher) LearnStored(ctx context.Context, cfg *config.Config) error {
	return secrets.Each(ctx, l.Home, cfg, func(name, value string) {
		if !l.Logins.Learn(name, value) {
			l.learn(cfg, name, value)
		}
	})
}

// learn masks a secret as its places in the config call for. Setup stores whatever looks random, and a call
// that names an id must go on working: what is surely one is left alone, and what may be one is masked, but
// can be sent to the server that has it anyway.
func (l *Launcher) learn(cfg *config.Config, name, value string) {
	var variables, admitted, all []string
	for _, server := range cfg.Servers {
		places := placesOf(server, name)
		for _, before := range places {
			if variable, assigned := strings.CutSuffix(before, "="); assigned {
				variables = append(variables, variable[strings.LastIndexAny(variable, " ;&?=")+1:])
			}
		}
		bySetup := len(places) > 0 && strings.HasPrefix(name, server.Name+"-")
		if bySetup && !slices.ContainsFunc(places, func(before string) bool { return detect.Certain(before, value) }) {
			admitted = append(admitted, server.Name)
		}
		all = append(all, places...)
	}
	l.Secrets.Admit(name, admitted)
	if len(all) > 0 && !slices.ContainsFunc(all, func(before string) bool { return !detect.Document(before, value) }) {
		l.Secrets.Forget(name, value) // it may have been stored before the config named it
		value = ""
	}
	l.Secrets.Add(name, value, variables...)
}

// placesOf lists the text before each place in a server's definition that refers to a secret.
func placesOf(server *config.Server, secret string) (places []string) {
	texts := []string{server.URL, "client_secret " + server.OAuth.ClientSecret}
	for name, value := range server.Env {
		texts = append(texts, name+"="+value)
	}
	for name, value := range server.Headers {
		texts = append(texts, name+": "+value)
	}
	for i, arg := range server.Args {
		texts = append(texts, flagBefore(server.Args, i)+arg)
	}
	for _, text := range texts {
		if before, _, found := strings.Cut(text, "${secret:"+secret+"}"); found {
			places = append(places, before)
		}
	}
	return places
}

func flagBefore(args []string, i int) string {
	if i == 0 || !strings.HasPrefix(args[i-1], "-") {
		return ""
	}
	return args[i-1] + " "
}

// LearnGiven masks what a session passes under a secret's name, from outside the keystore.
func (l *Launcher) LearnGiven(cfg *config.Config, origin *control.Origin) {
	add := func(before, text string, spans []detect.Span) {
		labels, values := detect.Given(before, text, spans)
		for i, label := range labels {
			l.Secrets.Add("given/"+label, values[i], label)
		}
	}
	env := origin.Env.Strings()
	var filled config.Filled
	if server := cfg.Servers[origin.Server]; server != nil {
		filled, _ = server.Fill(config.Slots{ // Start reports what is wrong with it
			Cwd: string(origin.Cwd), Env: env, Args: origin.Args.Strings(),
			Secret: func(string) (string, error) { return "${secret}", nil },
		})
	}
	for _, variable := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(env, filled.Env)))) {
		// The rest cannot be certain, and an editor's environment is large.
		if name, value, _ := strings.Cut(variable, "="); detect.CredentialName(name) || strings.Contains(value, "://") {
			add(name+"=", value, detect.InVariable(name, value))
		}
	}
	for i, spans := range detect.InArgs(filled.Args) {
		add(flagBefore(filled.Args, i), filled.Args[i], spans)
	}
	for name, value := range filled.Headers {
		add(name+": ", value, detect.InHeader(name, value))
	}
	add("", filled.URL, detect.InURL(filled.URL))
	add("client_secret ", filled.ClientSecret, detect.InVariable("client_secret", filled.ClientSecret))
}
