package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/record"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/mcp"
)

// mayRest reports whether a new session can do without a process for now.
func (s *Session) mayRest(cfg *config.Config) bool {
	server, err := s.server(cfg)
	if err != nil || server.Start == "eager" || s.origin.Inspect || len(s.state.Subscriptions) > 0 {
		return false
	}
	s.launch = s.host.Records.Launch(cfg, s.origin)
	s.state.AsksForRoots = s.state.AsksForRoots || s.hasHabit(s.launch, record.AsksForRoots)
	return s.launch != "" && s.host.Records.Any(server.Name, s.launch) && !s.hasHabit(s.launch, record.Restless)
}

func (s *Session) hasHabit(launch, habit string) bool {
	_, has := s.host.Records.Get(record.Key{Server: s.origin.Server, Launch: launch, Method: habit})
	return has
}

// rest answers what waits without a process, and reports whether the session can go on like that.
func (s *Session) rest() bool {
	for at := 0; s.resting && at < len(s.waiting); {
		switch r := s.waiting[at]; {
		case r.listens() && onlyLists(r) && (r.acknowledged || s.acknowledgeAtRest(r)):
			at++ // it goes to the next process
		case s.answerAtRest(r):
			s.waiting = slices.Delete(s.waiting, at, at+1)
		default:
			s.resting = false
		}
	}
	if s.resting = s.resting && !s.restart.wanted; !s.resting {
		s.standIn = nil
	}
	return s.resting
}

var logLevels = []string{"debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"}

func (s *Session) answerAtRest(r *request) bool {
	message := r.message
	level, _ := message.Params.Get("level").Text()
	greeted := s.state.Initialize != nil && !message.Modern()
	switch {
	case r.own != nil:
		return false
	case message.Kind == mcp.Notification:
		// The next process will ask for the roots as they are then.
		if message.Method != mcp.MethodInitialized && message.Method != "notifications/roots/list_changed" {
			return false
		}
		s.rememberNotification(message)
		s.settle(r, nil)
		return true
	case greeted && (message.Method == mcp.MethodPing || message.Method == mcp.MethodSetLevel && slices.Contains(logLevels, level)):
		empty, _ := mcp.Parse([]byte(`{"jsonrpc":"2.0","id":0,"result":{}}`))
		s.deliver(r, empty)
		return true
	}
	answer := s.recorded(message, message.Method)
	if answer == nil {
		return false
	}
	// As if the server had given it: what is masked, pinned, hidden or revoked may have changed since.
	cfg := s.host.Config()
	if s.standIn == nil || s.standIn.config != cfg {
		s.standIn = s.newProcess(cfg)
	}
	about := subject{method: message.Method}
	answer, found, err := s.clean(answer, about)
	if err == nil {
		s.noteFound(found, about, answer)
		answer, err = s.screen(s.standIn, r, answer)
	}
	if s.state.Rested = true; err != nil {
		s.refuse(r, unreadableAnswer(err))
	} else {
		s.deliver(r, answer)
	}
	return true
}

// recorded is what the server answered when a client like this one last sent it method, or nil.
func (s *Session) recorded(request *mcp.Message, method string) *mcp.Message {
	if _, isList := mcp.Lists[method]; !isList && method != mcp.MethodInitialize && method != mcp.MethodDiscover {
		return nil
	}
	like := *request
	if like.Method = method; method != request.Method {
		like.Params.Members = slices.DeleteFunc(slices.Clone(like.Params.Members), func(m mcp.Member) bool { return m.Name() != "_meta" })
	}
	key, recordable := s.recordKey(s.launch, &like)
	if !recordable || !s.host.Config().SameLaunch(s.restart.last, s.origin.Server) {
		return nil
	}
	pages, _ := s.host.Records.Get(key)
	for _, page := range pages {
		if page.Cursor != like.Params.Get("cursor").Key() {
			continue
		}
		if answer, err := mcp.Parse(page.Answer); err == nil && answer.Kind == mcp.Response && answer.ID.Present() && !perishable(method, answer) {
			return answer
		}
	}
	return nil
}

// onlyLists reports whether a subscription asks for nothing that a resting server would miss.
func onlyLists(listen *request) bool {
	wanted := listen.message.Params.Get("notifications").Object()
	return wanted.Raw != nil && !slices.ContainsFunc(wanted.Members, func(m mcp.Member) bool {
		return !strings.HasSuffix(m.Name(), "ListChanged") && m.Present() && string(m.Raw) != "[]"
	})
}

// acknowledgeAtRest opens a subscription to list changes, if the server is known to speak its revision.
func (s *Session) acknowledgeAtRest(listen *request) bool {
	discovered := s.recorded(listen.message, mcp.MethodDiscover)
	evidence := discovered
	if evidence == nil {
		evidence = s.recorded(listen.message, mcp.MethodListTools)
	}
	if evidence == nil || evidence.Failed() || !listen.message.Modern() {
		return false
	}
	var agreed []string
	for _, list := range []string{"tools", "prompts", "resources"} {
		offered := discovered == nil || string(discovered.Result.Get("capabilities").Object().Get(list).Object().Get("listChanged").Raw) == "true"
		if offered && listen.wants(list) {
			agreed = append(agreed, `"`+list+`ListChanged":true`)
		}
	}
	s.acknowledge(listen)
	s.notify(listen, mcp.MethodAcknowledged, fmt.Sprintf(`{"_meta":{%q:%s},"notifications":{%s}}`,
		mcp.MetaSubscription, listen.message.ID.Raw, strings.Join(agreed, ",")))
	return true
}

// stopIfIdle stops a process that has not been used for as long as the user allows, and reports whether it did.
func (s *Session) stopIfIdle(p *process) bool {
	limit := time.Duration(s.servedBy.Idle)
	if limit == 0 || !p.ready || p.ctx.Err() != nil {
		return false
	}
	left := limit - time.Since(p.used)
	if left <= 0 && !s.inUse(p) {
		p.stop(errors.New("the server was stopped because it was idle"))
		s.resting, s.launch, s.state.Rested, s.unsaved = true, p.recording.launch, true, true
		return true
	}
	if left <= 0 {
		left = limit
	}
	if p.idleTimer == nil {
		p.idleTimer = s.wakeIn(left)
	} else {
		p.idleTimer.Reset(left)
	}
	return false
}

func (s *Session) inUse(p *process) bool {
	for _, asked := range s.asked {
		if asked.from == p {
			return true
		}
	}
	return !s.idle() || len(s.state.Subscriptions) > 0 || s.host.Tasks.Pending(s.state.ID, p.began) ||
		slices.ContainsFunc(s.listens(), func(listen *request) bool { return !onlyLists(listen) })
}
