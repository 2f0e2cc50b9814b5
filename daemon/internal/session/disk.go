package session

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/glob"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/internal/proc"
	"github.com/mcpguard/mcpguard/internal/rules"
	"github.com/mcpguard/mcpguard/mcp"
)

// The user's folders may be on a mount that hangs, and the emergency stop needs the session's lock. So they are
// looked at aside.

// ruling is what the rules made of a call, with its paths followed on the disk.
type ruling struct {
	server     *config.Server
	message    *mcp.Message
	definition string

	result     rules.Result
	done, aged bool // aged: the call has had to wait since, and a link may have been made meanwhile
}

func (g *ruling) is(server *config.Server, message *mcp.Message, definition string) bool {
	return g != nil && g.server == server && g.message == message && g.definition == definition
}

// rule applies the argument rules, or reports that this has to wait for resolve.
func (s *Session) rule(r *request, server *config.Server) (_ rules.Result, waits bool) {
	if len(server.Rules) == 0 {
		return rules.Result{}, false
	}
	if !slices.ContainsFunc(server.Rules, func(rule config.Rule) bool { return rule.Under != nil && glob.Match(rule.Tool, r.tool) }) {
		return s.judgeRules(r, server)(), false
	}
	if _, definition := s.visit().Definition(r.tool); !r.ruling.is(server, r.message, definition) || !r.ruling.done {
		return rules.Result{}, true
	}
	return r.ruling.result, false
}

// judgeRules returns work that needs no lock.
func (s *Session) judgeRules(r *request, server *config.Server) func() rules.Result {
	schema := mcp.Fetches[r.method]
	if live, _ := s.visit().Definition(r.tool); r.isCall() {
		schema = mcp.Value{Raw: live}.Object().Get("inputSchema")
	}
	env := s.origin.Env.Strings()
	world := rules.World{
		Cwd: string(s.origin.Cwd), Home: cmp.Or(proc.Getenv(env, "HOME"), proc.Getenv(env, "USERPROFILE")),
		Own: s.host.Home, Resolve: s.host.Resolve,
	}
	tool, arguments := r.tool, r.message.Arguments()
	return func() rules.Result { return rules.Judge(server.Rules, tool, arguments, schema, world) }
}

// resolve follows a call's paths, unless that is under way.
func (s *Session) resolve(r *request) {
	_, definition := s.visit().Definition(r.tool)
	if r.ruling.is(s.servedBy, r.message, definition) {
		return
	}
	g, judge := &ruling{server: s.servedBy, message: r.message, definition: definition}, s.judgeRules(r, s.servedBy)
	hung := rules.Result{Failed: true, Text: "its paths could not be followed, because the disk did not answer in time"}
	r.ruling, g.result = g, hung
	if s.lookups >= limits.Lookups {
		g.done = true
		go s.Wake()
		return
	}
	s.lookups++
	timer := time.AfterFunc(limits.DiskWait, func() {
		s.mu.Lock()
		defer s.unlock()
		g.done = true
	})
	go func() {
		result := judge()
		s.mu.Lock()
		defer s.unlock()
		s.lookups--
		if timer.Stop() {
			g.result, g.done = result, true
		}
	}()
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
