package connect

import (
	"fmt"
	"os"

	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Here describes this process as the origin of a session. With no agent given, it is the editor's.
func Here(server, agent string, args []string) (*control.Origin, error) {
	cwd, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("cannot tell which folder this is: %w; start it in one that exists", err)
	}
	if agent == "" {
		agent = proc.Agent()
	}
	return &control.Origin{
		Server: server, Agent: textutil.Line(agent, 64), Cwd: control.Text(cwd),
		Env: control.Texts(os.Environ()), Args: control.Texts(args), Umask: proc.Umask(), Resources: proc.Inherited(),
	}, nil
}
