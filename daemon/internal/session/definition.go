package session

import (
	"fmt"
	"reflect"
	"time"

	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/known"
	"github.com/mcpguard/mcpguard/internal/pins"
	"github.com/mcpguard/mcpguard/internal/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// server returns the session's definition in cfg, or why it may have none.
func (s *Session) server(cfg *config.Config) (*config.Server, error) {
	name := s.origin.Server
	server := cfg.Servers[name]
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
		return nil, fmt.Errorf("the config in force has no server named %q; see `mcpguard status`, or add it with `mcpguard add`", name)
	}
	if s.servedBy != server {
		if !s.inFolders(server) {
			return nil, fmt.Errorf("the server %q is kept to other folders than %s; the user can add this one to its `folders`", name, s.origin.Cwd)
		}
		s.servedBy, s.knownAs = server, known.Identify(server)
	}
	return server, nil
}

// Server is the name of the session's server.
func (s *Session) Server() string { return s.origin.Server }

// Reconfigure applies the config and the revocations now in force. newCredential says that a secret or the login of the
// server has changed. If that ends a process at once, the channel is closed when it is gone; else it is nil.
func (s *Session) Reconfigure(newCredential bool) <-chan struct{} {
	s.mu.Lock()
	defer s.unlockAside()
	cfg, name := s.host.Config(), s.origin.Server
	if _, err := s.server(cfg); err != nil {
		return s.withdraw(err)
	}
	if now := s.shownNow(); !reflect.DeepEqual(now, s.shown) {
		for list, method := range map[string]string{"prompts": mcp.MethodListPrompts, "resources": mcp.MethodListResources} {
			if s.state.Lists[method] != nil && now.withheld[list] != s.shown.withheld[list] {
				s.announce(list)
			}
		}
		s.shown = now
		s.listsChanged()
	}
	switch p := s.process; {
	case p == nil || p.ctx.Err() != nil:
		s.restart.stalled, s.restart.crashes, s.restart.notBefore = false, 0, time.Time{}
		// Not left to the next call, which the old server's list might refuse.
		s.restart.wanted = s.restart.wanted || s.restart.last != nil && !cfg.SameLaunch(s.restart.last, name)
		s.restart.redefined = s.restart.redefined || newCredential
		s.restart.wanted = s.restart.wanted || s.resting && (newCredential || s.servedBy.Start == "eager" && s.servedBy.Idle == 0)
	case newCredential || !cfg.SameLaunch(p.config, name):
		p.outdated, s.restart.redefined, s.restart.wanted = true, true, true
	}
	return s.recallRevoked(s.shown.revoked)
}

// shown is all that decides, beside the pins themselves, what a list of tools has in it.
type shown struct {
	allow, hide, revoked []string
	policy               pins.Policy
	withheld             map[string]bool // the other lists
}

func (s *Session) shownNow() shown {
	server := s.host.Config().Servers[s.origin.Server]
	if server == nil {
		return shown{}
	}
	withheld := map[string]bool{"prompts": s.withholds(mcp.MethodGetPrompt), "resources": s.withholds(mcp.MethodReadResource)}
	return shown{server.Allow, server.Hide, s.host.Revoked().Tools(server.Name), policy(server), withheld}
}
