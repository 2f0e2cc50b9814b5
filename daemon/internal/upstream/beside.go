package upstream

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// beside is a server as it runs for an agent behind `run`, which can write the given folders: fenced at least,
// and with no real secret if the agent has a say in its code.
func beside(server *config.Server, slots config.Slots, writable []string) (*config.Server, error) {
	if len(writable) == 0 || server.Remote() {
		return server, nil
	}
	slots.Secret = func(string) (string, error) { return "", nil }
	filled, err := server.Fill(slots)
	if err != nil {
		return nil, err
	}
	program, _ := proc.LookPath(filled.Command, filled.Dir, filled.Env)
	if sandbox.IsContainer(program) {
		for _, arg := range filled.Args {
			flag, _, _ := strings.Cut(arg, "=")
			if strings.HasPrefix(flag, "-v") && flag != "-verbose" || server.ArgSlots() > 0 ||
				slices.Contains(strings.Fields("--volume --volumes-from --mount --privileged compose exec"), flag) {
				return nil, fmt.Errorf("its container could reach past the walls of `mcpguard run`; start its " +
					"package or binary directly")
			}
		}
		return server, nil
	}
	walls := *cmp.Or(server.Sandbox, &config.Sandbox{Base: "fence"})
	walls.Beside = writable
	holds := slices.ContainsFunc(server.SecretNames(), func(name string) bool { return !walls.Brokers(name) })
	if code := agentsCode(server, filled, program, writable); holds && code != "" {
		return nil, fmt.Errorf("it has a secret, and the agent behind `mcpguard run` could change its code, through "+
			"%s; the user can run `mcpguard harden %s`, or install it outside the project", code, server.Name)
	}
	return server.With(config.Hardening{Sandbox: &walls, Locked: server.Locked}), nil
}

// agentsCode names a place from which the server may take code, and that the agent can write.
func agentsCode(server *config.Server, filled config.Filled, program string, writable []string) string {
	if server.Locked != "" {
		return ""
	}
	sources := []string{program}
	at := slices.IndexFunc(filled.Args, func(arg string) bool { return !strings.HasPrefix(arg, "-") })
	spec, err := packages.Parse(server)
	switch {
	case err == nil && spec.Tool == packages.NPM, at >= 0 && slices.Contains([]string{"run", "start", "exec"}, filled.Args[at]),
		slices.Contains(filled.Args, "-m") && proc.Getenv(filled.Env, "PYTHONSAFEPATH") == "":
		sources = append(sources, filled.Dir)
	case at >= 0 && filepath.Ext(filled.Args[at]) != "" && err != nil:
		script := filled.Args[at]
		if !filepath.IsAbs(script) {
			script = filepath.Join(filled.Dir, script)
		}
		sources = append(sources, script)
	}
	for _, source := range sources {
		resolved, _ := disk.Resolve(source)
		for _, folder := range writable {
			if settings.Within(source, folder) || settings.Within(resolved, folder) {
				return source
			}
		}
	}
	return ""
}
