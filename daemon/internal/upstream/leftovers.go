package upstream

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// container is what a `docker run` server leaves outside its process tree. A label that only this run
// has finds it again; a --cidfile would not do, since a confined docker cannot write to our home.
type container struct {
	Command []string `json:"command"` // docker, with its options before `run`
	Env     []string `json:"env"`     // only what finds the engine
	Label   string   `json:"label"`
}

var engineVariables = []string{
	"PATH", "HOME", "USERPROFILE", "SystemRoot", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "CONTAINER_HOST",
	"CONTAINER_CONNECTION",
	"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY", "SSH_AUTH_SOCK",
}

// labelContainer returns the arguments to run with. For anything but `docker run` and its likes they
// are unchanged, and the container is nil.
func labelContainer(path string, args, env []string) ([]string, *container) {
	run := slices.Index(args, "run")
	engine := strings.TrimSuffix(strings.ToLower(filepath.Base(path)), ".exe")
	if run < 0 || !slices.Contains([]string{"docker", "podman", "nerdctl"}, engine) {
		return args, nil
	}
	options := args[:run]
	if run > 0 && options[run-1] == "container" {
		options = options[:run-1]
	}
	for i, word := range options {
		if !strings.HasPrefix(word, "-") && (i == 0 || !strings.HasPrefix(options[i-1], "-")) {
			return args, nil // another command, such as `docker mcp gateway run`
		}
	}
	c := &container{Command: append([]string{path}, options...), Label: "mcpguard.run=" + rand.Text()}
	for _, name := range engineVariables {
		if value := proc.Getenv(env, name); value != "" {
			c.Env = append(c.Env, name+"="+value)
		}
	}
	return slices.Insert(slices.Clone(args), run+1, "--label", c.Label), c
}

func (c *container) stop(log *slog.Logger) {
	if c == nil {
		return
	}
	ids, err := c.engine("ps", "--quiet", "--filter", "label="+c.Label)
	if len(ids) > 0 {
		_, err = c.engine(append([]string{"stop", "-t", "1"}, ids...)...)
	}
	if err != nil {
		log.Warn("cannot stop a server's container", "label", c.Label, "error", err)
	}
}

func (c *container) engine(args ...string) ([]string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	var out bytes.Buffer
	cmd := proc.Command(ctx, c.Command[0], slices.Concat(c.Command[1:], args)...)
	cmd.Env, cmd.Stdout, cmd.WaitDelay = c.Env, &out, time.Second
	err := proc.Start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	return strings.Fields(out.String()), err
}

// leftover is what the next daemon must end if this one is killed. It is a file while its server runs.
type leftover struct {
	disk.Versioned
	Boot      string     `json:"boot"`
	Tree      *proc.Tree `json:"tree"`
	Container *container `json:"container,omitempty"`
}

const leftoverVersion = 1

func (l *Launcher) leftovers() string { return l.Home.State("running") }

func (l *Launcher) remember(running leftover) (forget func()) {
	running.Version, running.Boot = leftoverVersion, proc.Boot()
	data, _ := json.Marshal(running) // plain data
	path := filepath.Join(l.leftovers(), fmt.Sprintf("%d-%d.json", running.Tree.Root.PID, running.Tree.Root.Started))
	// One small write, and no sync: a power cut ends the processes too.
	err := os.MkdirAll(l.leftovers(), 0o700)
	if err == nil {
		err = os.WriteFile(path, data, 0o600)
	}
	if err != nil {
		_ = os.Remove(path) // a full disk leaves it empty
		l.Log.Warn("a server's processes would outlive a crash of the daemon", "error", err)
	}
	return func() { _ = os.Remove(path) }
}

// Sweep ends what a killed daemon left running. Their input has ended already, so they get little time.
func (l *Launcher) Sweep() {
	entries, _ := os.ReadDir(l.leftovers())
	var sweeps sync.WaitGroup
	for _, entry := range entries {
		sweeps.Go(func() {
			path := filepath.Join(l.leftovers(), entry.Name())
			var left leftover
			switch err := (disk.Format{Version: leftoverVersion}).Read(path, &left); {
			case err != nil || left.Tree == nil:
				l.Log.Warn("cannot read what an earlier daemon left running", "file", path)
			case left.Boot == proc.Boot():
				left.Tree.End(func() {}, grace/5)
				left.Container.stop(l.Log)
			}
			_ = os.Remove(path)
		})
	}
	sweeps.Wait()
	sandbox.Sweep(l.Home)
}
