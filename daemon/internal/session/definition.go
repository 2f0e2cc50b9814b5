package session

import (
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/known"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// definition is what the session has made of the config.
type definition struct {
	servedBy *config.Server // the last one whose folders were found to allow this session
	knownAs  string         // the built-in labels that fit it
	folders  *folderCheck
	lookups  int // of paths, that have not come back
	shown    shown
}

// server returns the session's definition in cfg, or why it may have none.
func (s *Session) server(cfg *config.Config) (*config.Server, error) {
	name := s.origin.Server
	under := s.layered(cfg)
	server := under.server
	if s.host.Revoked().Server(name) {
		return nil, refusal.Final{Text: fmt.Sprintf("the user has revoked the server %q", name)}
	}
	if server == nil && s.servedBy != nil {
		return nil, refusal.Final{Text: fmt.Sprintf("the user has removed the server %q", name)}
	}
	if server == nil {
		if err := s.host.ConfigProblem(); err != nil {
			return nil, fmt.Errorf("the server %q is not available, because the config does not load: %w", name, err)
		}
		if file := under.view.Declaring(name); file != nil {
			return nil, fmt.Errorf("the server %q is declared in %s, and waits for the user's approval; they can run "+
				"`mcpguard setup` there", name, file.Path)
		}
		return nil, fmt.Errorf("the config in force has no server named %q; see `mcpguard status`, or add it with "+
			"`mcpguard add`", name)
	}
	if under.barred != nil {
		return nil, under.barred
	}
	if s.servedBy != server {
		if !s.inFolders(server) {
			return nil, fmt.Errorf("the server %q is kept to other folders than %s; the user can add this one to its "+
				"`folders`", name, s.origin.Cwd)
		}
		s.servedBy, s.knownAs = server, known.Identify(server)
	}
	return server, nil
}

// folderCheck is whether a list of folders has the session's.
type folderCheck struct {
	folders []string
	serves  atomic.Bool
}

// inFolders reads the disk once for each edit of `folders`, and does not wait long for it.
func (s *Session) inFolders(server *config.Server) bool {
	if len(server.Folders) == 0 {
		return true
	}
	if s.folders == nil || !slices.Equal(s.folders.folders, server.Folders) {
		check, done := &folderCheck{folders: server.Folders}, make(chan struct{})
		s.folders = check
		go func() {
			check.serves.Store(server.Serves(string(s.origin.Cwd)))
			close(done)
		}()
		select {
		case <-done:
		case <-time.After(limits.FolderWait):
		}
	}
	return s.folders.serves.Load()
}

// Reconfigure applies the config and the revocations now in force. newCredential says that a secret or the login of
// the server has changed. If that ends a process at once, the channel is closed when it is gone; else it is nil.
func (s *Session) Reconfigure(newCredential bool) (gone <-chan struct{}) {
	s.doAside(func() { gone = s.reconfigure(newCredential) })
	s.flush() // so that no call is recorded as sent after what the daemon records next
	return gone
}

func (s *Session) reconfigure(newCredential bool) <-chan struct{} {
	cfg, name := s.host.Config(), s.origin.Server
	if _, err := s.server(cfg); err != nil {
		return s.withdraw(err)
	}
	if now := s.shownNow(); !reflect.DeepEqual(now, s.shown) {
		for method, withheld := range now.withheld {
			if s.state.Lists[method] != nil && withheld != s.shown.withheld[method] {
				s.announce(mcp.Lists[method].Announced)
			}
		}
		s.shown = now
		s.listsChanged()
	}
	switch p, v := s.realProcess(), &s.supervisor; {
	case p == nil || p.ending():
		v.forgive()
		eager := s.servedBy.Start == "eager" && s.servedBy.Idle == 0
		// Not left to the next call, which the old server's list might refuse.
		v.wanted = v.wanted || v.last != nil && !cfg.SameLaunch(v.last, name) || v.resting && (newCredential || eager)
		v.redefined = v.redefined || newCredential
	case newCredential || !cfg.SameLaunch(p.config, name):
		p.outdated, v.redefined, v.wanted = true, true, true
	}
	return s.recallRevoked(s.shown.revoked)
}

// Outdated is the definition under which the server still runs, if that is no longer the config's.
func (s *Session) Outdated() (was *config.Server) {
	s.locked(func() {
		p, trial := s.realProcess(), s.origin.Inspect && s.origin.Trial != nil // which has walls of its own
		if p != nil && !trial && !s.host.Config().SameLaunch(p.config, s.origin.Server) {
			was = s.base(p.config)
		}
	})
	return was
}

// shown is all that decides, beside the pins themselves, what the lists have in them.
type shown struct {
	allow, hide, revoked []string
	layered              [][]string // each layer's allow
	readOnly             bool
	policy               pins.Policy
	withheld             map[string]bool // the lists that are not of tools, by method
}

func (s *Session) shownNow() shown {
	server := s.defined(s.host.Config())
	if server == nil {
		return shown{}
	}
	withheld := map[string]bool{
		mcp.MethodListPrompts:   s.withholds(mcp.MethodGetPrompt),
		mcp.MethodListResources: s.withholds(mcp.MethodReadResource),
	}
	var layered [][]string
	for _, layer := range server.Layers {
		if layer.Allow != nil {
			layered = append(layered, layer.Allow)
		}
	}
	return shown{
		server.Allow, server.Hide, s.host.Revoked().Tools(server.Name), layered, server.Preset == "read-only",
		policy(server), withheld,
	}
}

func policy(server *config.Server) pins.Policy {
	return pins.Policy{Pin: server.Pin, NewTools: server.NewTools}
}
