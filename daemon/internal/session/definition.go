package session

import (
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/internal/config"
)

// server returns the session's definition in cfg, or why it may have none.
func (s *Session) server(cfg *config.Config) (*config.Server, error) {
	name := s.origin.Server
	server := cfg.Servers[name]
	if server == nil {
		if err := s.host.ConfigProblem(); err != nil {
			return nil, fmt.Errorf("the server %q is not available, because the config does not load: %w", name, err)
		}
		return nil, fmt.Errorf("the config in force has no server named %q; see `mcpguard status`, or add it with `mcpguard add`", name)
	}
	if s.servedBy != server { // once an edit, since it reads the disk
		if !server.Serves(string(s.origin.Cwd)) {
			return nil, fmt.Errorf("the server %q is kept to other folders than %s; the user can add this one to its `folders`", name, s.origin.Cwd)
		}
		s.servedBy = server
	}
	return server, nil
}

// Server is the name of the session's server.
func (s *Session) Server() string { return s.origin.Server }

// Reconfigure applies the config now in force. newCredential says that a secret or the login of the
// server has changed. The guards need no call: they read the config for each message.
func (s *Session) Reconfigure(newCredential bool) {
	s.mu.Lock()
	cfg, name := s.host.Config(), s.origin.Server
	_, err := s.server(cfg)
	switch p := s.process; {
	case err != nil && p != nil:
		p.stop(err)
	case err != nil:
	case p == nil || p.ctx.Err() != nil:
		s.restart.stalled, s.restart.crashes, s.restart.notBefore = false, 0, time.Time{}
		// Not left to the next call, which the old server's list might refuse.
		s.restart.wanted = s.restart.wanted || s.restart.last != nil && !cfg.SameLaunch(s.restart.last, name)
		s.restart.redefined = s.restart.redefined || newCredential
	case newCredential || !cfg.SameLaunch(p.config, name):
		p.outdated, s.restart.redefined, s.restart.wanted = true, true, true
	}
	// A client that does not read must not hold up the daemon.
	go s.unlock()
}
