package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/egress"
	"github.com/mcpguard/mcpguard/internal/confine/packages"
	"github.com/mcpguard/mcpguard/internal/confine/sandbox"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

const stepTime = 15 * time.Minute // enough to compile a native module

// step is one run of a program, in a sandbox that can write the draft's tree and nothing of the user's.
type step struct {
	words []string
	env   []string
	kind  stepKind
}

type stepKind int

const (
	// download runs no package's code. Only it gets the registries' logins and the shared cache.
	download stepKind = iota
	// build runs packages' code, which reaches the registries alone. It needs a whole sandbox.
	build
	// script is a build that also reaches public hosts, as one must that fetches a binary.
	script
	// compile runs no package's code, and needs no login.
	compile
)

// scratch stands in for mcpguard's home in a step's sandbox, since nothing in the real one can be granted.
func (d *draft) scratch() string { return filepath.Join(d.Folder, "scratch") }

func (d *draft) cache() string { return filepath.Join(packages.Store(d.home), ".cache") }

// run returns what a step has printed.
func (d *draft) run(ctx context.Context, s step) ([]byte, error) {
	if d.live && s.kind == download {
		return nil, errors.New("nothing more can be downloaded into a tree whose code may run")
	}
	d.live = d.live || s.kind == script
	server := &config.Server{Name: "install", Launch: config.Launch{
		Sandbox: &config.Sandbox{Partial: s.kind == download || s.kind == compile},
	}}
	basic, _ := server.SplitEnvironment(d.env)
	filled := config.Filled{
		Command: s.words[0], Args: s.words[1:], Dir: d.tree(), Write: []string{d.tree()}, Downloads: s.kind == download,
		Env: append(basic, s.env...),
	}
	if s.kind == download {
		filled.Write = append(filled.Write, d.cache())
		filled.Env = append(filled.Env, "npm_config_cache="+filepath.Join(d.cache(), "npm"),
			"UV_CACHE_DIR="+filepath.Join(d.cache(), "uv"))
	}
	if len(d.Runtime) > 0 { // first, in place of a version manager's shim
		filled.Runtime = d.Runtime[0]
		filled.Env = append(slices.DeleteFunc(filled.Env, func(entry string) bool {
			return strings.HasPrefix(strings.ToUpper(entry), "PATH=")
		}), "PATH="+filepath.Dir(d.Runtime[0])+string(os.PathListSeparator)+d.Path)
	}
	if err := errors.Join(os.MkdirAll(d.scratch(), 0o700), os.MkdirAll(d.cache(), 0o700)); err != nil {
		return nil, err
	}
	box, err := sandbox.New(home.Dir(d.scratch()), server, filled, d.env)
	if err != nil {
		return nil, err
	}
	defer box.Close()
	hosts := append(addressesOf(ctx, box.Hosts), box.Hosts...)
	if s.kind == download || s.kind == script { // a registry may send its downloads to another host
		hosts = append(hosts, "*")
	}
	proxy, err := egress.New(egress.Options{Hosts: hosts, Env: box.ProxyEnv(filled.Env, nil)})
	if err != nil {
		return nil, err
	}
	defer proxy.Close()
	out, err := d.wait(ctx, box, proxy, filled)
	if err != nil {
		return out, fmt.Errorf("%s failed: %w", packages.Program(s.words[0]), err)
	}
	return out, nil
}

// addressesOf lets a company's registry be reached, since a private address must be listed itself.
func addressesOf(ctx context.Context, registries []string) (entries []string) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	for _, registry := range registries {
		host, port, _ := net.SplitHostPort(registry)
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		for _, address := range addresses {
			if address = address.Unmap(); address.IsGlobalUnicast() {
				entries = append(entries, net.JoinHostPort(address.String(), port))
			}
		}
	}
	return entries
}

func (d *draft) wait(ctx context.Context, box *sandbox.Box, proxy *egress.Proxy, f config.Filled) ([]byte, error) {
	stdout, outErr := os.CreateTemp(d.scratch(), "out")
	stderr, err := os.CreateTemp(d.scratch(), "err")
	defer stdout.Close()
	defer stderr.Close()
	if err := errors.Join(outErr, err); err != nil {
		return nil, err
	}
	cmd := proc.Command(context.WithoutCancel(ctx), f.Command, f.Args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = f.Dir, f.Env, stdout, stderr
	tree, err := box.Start(cmd, proc.Heritage{Umask: 0o077}, proxy)
	if err != nil {
		text, _, _ := strings.Cut(err.Error(), ". To start it anyway") // which is advice about a server
		return nil, errors.New(text)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, stepTime, fmt.Errorf("it did not finish in %v", stepTime))
	defer cancel()
	end := sync.OnceFunc(func() { tree.End(func() {}, 100*time.Millisecond) })
	defer context.AfterFunc(ctx, end)()
	err = cmd.Wait()
	end() // nothing that it started may go on writing
	if err != nil {
		said, _ := disk.Head(stderr.Name(), 1<<20)
		return nil, cmp.Or(context.Cause(ctx), errors.New(cmp.Or(gist(string(said)), err.Error())))
	}
	return readList(stdout.Name(), "its output")
}

// readList reads what npm or uv has written. Packages' authors decide how much that is.
func readList(file, what string) ([]byte, error) {
	text, err := disk.Head(file, limits.PackageListBytes+1)
	if len(text) > limits.PackageListBytes {
		return nil, fmt.Errorf("%s is over %d MiB, which is too much to lock; name another version of the package", what,
			limits.PackageListBytes>>20)
	}
	return text, err
}

var (
	chatter = textutil.LazyRegexp(
		`(?m)^(npm (warn|WARN|notice)|warning:|Using ).*|^npm (error|ERR!)( A complete log.*)?`)
	logins = textutil.LazyRegexp(`://[^/\s]*@`)
)

// gist is a tool's complaint in one line, with no login in it.
func gist(said string) string {
	said = logins().ReplaceAllString(chatter().ReplaceAllString(said, ""), "://")
	return textutil.Line(strings.Join(strings.Fields(said), " "), 400)
}
