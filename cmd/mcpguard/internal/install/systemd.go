package install

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// The daemon exits 0 when it is stopped, hands over, or finds another running, so none of those restarts
// it. There is no hardening, because every server would inherit it.
const unitText = `# %s
[Unit]
Description=mcpguard, a local security daemon for MCP servers
StartLimitIntervalSec=60
StartLimitBurst=5

[Service]
Type=exec
ExecStart=:%s
Restart=on-failure
RestartSec=1
# The daemon ends its servers itself, and outlives one that runs out of memory.
KillMode=mixed
OOMPolicy=continue

[Install]
WantedBy=default.target
`

type systemd struct{ folder, unit string }

func newSystemd(user, name string) systemd {
	config := os.Getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(config) {
		config = filepath.Join(user, ".config")
	}
	return systemd{filepath.Join(config, "systemd", "user"), name + ".service"}
}

func (s systemd) file() string { return filepath.Join(s.folder, s.unit) }

func (systemd) define(daemon command) (string, error) {
	if strings.ContainsAny(daemon[0], `"'\`) {
		return "", fmt.Errorf("systemd runs no program with a quote or backslash in its path; move %s", daemon[0])
	}
	// The colon in ExecStart keeps a $ as it is.
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, `%`, `%%`)
	var words []string
	for _, word := range daemon {
		words = append(words, `"`+escape.Replace(word)+`"`)
	}
	return fmt.Sprintf(unitText, mark, strings.Join(words, " ")), nil
}

func (s systemd) start(context.Context, bool) []command {
	return []command{systemctl("daemon-reload"), systemctl("enable", "--now", s.unit)}
}

func (s systemd) stop(context.Context) []command {
	return []command{systemctl("disable", "--now", s.unit)}
}

func (systemd) forget() []command { return []command{systemctl("daemon-reload")} }

func systemctl(args ...string) command { return append(command{"systemctl", "--user"}, args...) }
