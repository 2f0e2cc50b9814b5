// Package sandbox starts a server that reaches only the files and hosts that its config grants.
package sandbox

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Proxy is a sandbox's only way out.
type Proxy interface {
	Serve(net.Listener)
	Forwards() []string // the loopback addresses that are reached as plain TCP
	Forward(l net.Listener, address string)
	RefuseLookups(net.PacketConn)
	Environment(proxyAddress, folder string, env []string) ([]string, error)
}

// Box is the sandbox of one run of a server.
type Box struct {
	// Hosts is where the server may connect: the config's hosts, and the registry that it comes from.
	Hosts []string

	view
	folders
	partial  bool
	needs    needs
	defaults []string // variables that the server gets unless it has its own
	settings []string // and those that replace its own
	online   bool     // it has the machine's network, and no proxy
	moves    bool     // it is Node, and may move files from mount to mount
	held     []io.Closer
}

// New plans the sandbox of a server, and makes its folders. filled needs no secret in it, and
// session is the editor's whole environment.
func New(h home.Dir, server *config.Server, filled config.Filled, session []string) (*Box, error) {
	program, err := proc.LookPath(filled.Command, filled.Dir, filled.Env)
	if err != nil {
		return nil, fmt.Errorf("%w; install it, or give its full path as `command` in %s", err, h.Config())
	}
	if IsContainer(program) {
		return nil, errors.New("a container would run outside the sandbox; remove the server's sandbox table, and " +
			"limit the container with its own options")
	}
	b := &Box{folders: newFolders(h, server), partial: server.Sandbox.Partial}
	rehearsal := server.Sandbox.Rehearsal
	if rehearsal {
		b.cache = filepath.Join(b.run, "cache")
	}
	needs := runtimeOf(program, filled, append(slices.Clone(session), filled.Env...), b.cache)
	b.needs, b.Hosts = needs, append(server.Sandbox.AllHosts(), needs.hosts...)
	b.defaults = append(needs.env, "TMPDIR="+b.temp(), "XDG_CACHE_HOME="+b.cache)
	fenced := server.Sandbox.Fenced()
	if fenced {
		b.defaults, b.online = needs.env, len(server.Sandbox.AllHosts()) == 0
	}
	b.moves = byMounts && (fenced || server.Sandbox.Hardened() && len(filled.Write) > 0) && needs.isNode()
	var openings []opening
	b.view, openings, err = newView(h, filled, needs.paths, fenced)
	if err != nil {
		return nil, err
	}
	if rehearsal {
		b.Hosts, b.Grants = nil, []grant{{Path: "/"}}
	}
	if err := b.create(); err != nil {
		return nil, fmt.Errorf("cannot make its private folders: %w", err)
	}
	b.Kept = fenced || server.Sandbox.Hardened() || server.Sandbox.Beside != nil
	if b.Kept {
		err = b.fence(placesFor(h, session, slices.Concat([]string{b.Dir}, filled.Write, server.Sandbox.Beside)), openings)
	} else {
		err = b.protect(h)
	}
	if err == nil && !rehearsal {
		err = b.keepData(h, server, needs)
	}
	if err == nil {
		for _, folder := range filled.Code {
			b.own(folder, false)
		}
		err = b.finish(proc.Getenv(session, "HOME"), nil)
	}
	if err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// IsContainer reports whether a command only asks a container runtime to run something.
func IsContainer(command string) bool {
	return slices.Contains([]string{"docker", "podman", "nerdctl"}, strings.TrimSuffix(filepath.Base(command), ".exe"))
}

// finish grants the process its own folders.
func (b *Box) finish(user string, only []string) error {
	b.own(b.trust(), false)
	b.own(b.temp(), true)
	b.own(b.cache, true)
	if !b.Kept {
		return nil
	}
	if err := b.shade(user, only); err != nil {
		return fmt.Errorf("cannot make a stand-in for your home folder: %w", err)
	}
	return nil
}

// ProxyEnv is env for the sandbox's proxy. If only npm's settings name a company proxy, it goes through that one to
// the registry, as npm would, and to the server's own hosts as before.
func (b *Box) ProxyEnv(env, own []string) []string {
	names := func(entry string) bool {
		name, value, _ := strings.Cut(strings.ToUpper(entry), "=")
		return value != "" && (name == "HTTPS_PROXY" || name == "HTTP_PROXY" || name == "ALL_PROXY")
	}
	proxy := b.needs.proxy
	if !strings.Contains(proxy, ":") || slices.ContainsFunc(env, names) { // "null" and "false" turn it off
		return env
	}
	direct := strings.Join(append(slices.DeleteFunc(own, func(host string) bool { return host == "*" }),
		b.needs.unproxied, proc.Getenv(env, "NO_PROXY"), proc.Getenv(env, "no_proxy")), ",")
	return append(slices.Clone(env), "all_proxy="+proxy, "no_proxy="+direct)
}

// Start runs cmd in the sandbox, as the root of a tree. It rewrites cmd and may start it twice, so
// its streams must be files.
func (b *Box) Start(cmd *exec.Cmd, heritage proc.Heritage, proxy Proxy) (*proc.Tree, error) {
	if b.moves {
		if err := b.mendRenames(cmd.Env); err != nil {
			return nil, err
		}
	}
	for _, entry := range b.defaults {
		if name, _, _ := strings.Cut(entry, "="); proc.Getenv(cmd.Env, name) == "" {
			cmd.Env = append(slices.DeleteFunc(cmd.Env, func(empty string) bool { return empty == name+"=" }), entry)
		}
	}
	for _, entry := range b.settings {
		name, _, _ := strings.Cut(entry, "=")
		cmd.Env = slices.DeleteFunc(cmd.Env, func(own string) bool { return strings.HasPrefix(own, name+"=") })
		cmd.Env = append(cmd.Env, entry)
	}
	return b.start(cmd, heritage, proxy)
}

// Close is for when the server's processes are gone.
func (b *Box) Close() {
	for _, held := range b.held {
		_ = held.Close()
	}
	if b.Shadow.Private != "" {
		settle(filepath.Dir(b.Shadow.Private), b.Shadow.Throwaway)
	}
	b.release()
}

// serveOnHost is for a server that shares the machine's network. It returns the proxy's address.
func (b *Box) serveOnHost(proxy Proxy) (string, error) {
	if b.online {
		return "", nil
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", fmt.Errorf("cannot listen for the sandbox's proxy: %w", err)
	}
	b.held = append(b.held, listener)
	go proxy.Serve(listener)
	return listener.Addr().String(), nil
}

// tried spares a list of servers a trial for each.
var tried struct {
	sync.Mutex
	at                time.Time
	enforced, missing []string
}

// Describe says what a server's sandbox enforces on this machine. It is nil for a server that has none.
func Describe(server *config.Server) *control.Confinement {
	if server == nil || server.Sandbox == nil {
		return nil
	}
	tried.Lock()
	defer tried.Unlock()
	if time.Since(tried.at) > 2*time.Second {
		tried.enforced, tried.missing = abilities()
		tried.at = time.Now()
	}
	c := &control.Confinement{
		Enforced: slices.Clone(tried.enforced), Missing: append([]string{}, tried.missing...),
		Brokered: append([]string{}, slices.Sorted(maps.Keys(server.Sandbox.Broker))...),
	}
	walls := server.Sandbox
	if !walls.Fenced() || server.PassEnv != nil {
		c.Enforced = append(c.Enforced, "environment")
	}
	if walls.Fenced() && len(walls.AllHosts()) == 0 {
		c.Enforced = slices.DeleteFunc(c.Enforced, func(part string) bool { return part == "network" })
	}
	has := func(part string) bool { return slices.Contains(tried.enforced, part) }
	switch whole := has("files") && has("sockets") && has("processes"); {
	case whole && !walls.Fenced():
		c.Level = "confined"
	// Landlock alone holds all that a fence promises, but for a project's hooks in a folder that may be written.
	case whole, has("files") && has("sockets") && walls.Hardened() && !walls.Fenced() && len(walls.Write) == 0:
		c.Level = "fenced"
	}
	return c
}

// accept fails if a part is missing, unless the config has said that it may be.
func (b *Box) accept(missing ...string) error {
	if len(missing) == 0 || b.partial {
		return nil
	}
	if b.Doors != "" {
		return errors.New("this machine cannot build the wall. It lacks " + strings.Join(missing, ". It lacks "))
	}
	return fmt.Errorf("this machine cannot enforce all of its sandbox. Missing: %s. To start it anyway, set partial "+
		"= true in its sandbox table",
		strings.Join(missing, ". Missing: "))
}
