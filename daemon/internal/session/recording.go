package session

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mcpguard/mcpguard/daemon/internal/record"
	"github.com/mcpguard/mcpguard/internal/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// opening requests leave a process as it was started.
func opening(request *mcp.Message) bool {
	return repeatable(request) && request.Method != mcp.MethodSubscribe && request.Method != mcp.MethodUnsubscribe
}

// recordKey is where the answer to a request is recorded, if it is one that can be.
func (s *Session) recordKey(launch string, request *mcp.Message) (_ record.Key, recordable bool) {
	_, isList := mcp.Lists[request.Method]
	revision := request.Meta(mcp.MetaVersion)
	switch {
	case request.Method == mcp.MethodInitialize:
		revision = request.Params.Get("protocolVersion")
	case !isList && request.Method != mcp.MethodDiscover,
		slices.ContainsFunc(request.Params.Members, func(m mcp.Member) bool { return m.Name() != "cursor" && m.Name() != "_meta" }):
		return record.Key{}, false
	case !revision.Present():
		revision = mcp.Value{Raw: s.state.Initialize}.Object().Get("protocolVersion")
	}
	client := fmt.Sprintf("%t %s %s", request.Modern(), revision.Raw, canonical(s.capabilities(request).Value))
	return record.Key{Server: s.origin.Server, Launch: launch, Client: client, Method: request.Method}, launch != "" && revision.Present()
}

// perishable is a list of resources, which is the user's data and no part of the server's definition.
func perishable(method string, answer *mcp.Message) bool {
	return method == mcp.MethodListResources && !answer.Failed()
}

// recording is what a process has said since it started, and before it was put to work.
type recording struct {
	launch string // empty if nothing is to be recorded
	whole  map[record.Key][]record.Page
	part   map[record.Key][]record.Page // lists that have more pages
	next   map[record.Key]string
	tools  map[record.Key]string // a digest of the last list
}

// noteAnswer records an answer for the sessions to come. It is as the server gave it, with secrets masked.
func (s *Session) noteAnswer(p *process, r *request, answer *mcp.Message) {
	key, recordable := s.recordKey(p.recording.launch, r.message)
	// That a server lacks a method is as lasting as a list. Old ones turn a probe away in many ways.
	lacks := answer.Code() == mcp.CodeMethodNotFound && key.Method != mcp.MethodInitialize || key.Method == mcp.MethodDiscover && answer.Code() != mcp.CodeInternal
	if !recordable || !r.fresh || !finished(answer) {
		return
	}
	// A server with no tools may still be loading them, and no call would ever wake it.
	empty := key.Method == mcp.MethodListTools && !answer.Failed() && len(answer.Result.Get("tools").ItemsUpTo(0)) == 0
	if answer.Failed() && !lacks || empty || perishable(key.Method, answer) {
		s.saveLater("a server's record", func() error { return s.host.Records.Drop(key) })
		s.noteList(p, key, nil)
		return
	}
	rec, cursor := &p.recording, r.message.Params.Get("cursor").Key()
	pages, size := rec.part[key], len(answer.Raw)
	delete(rec.part, key)
	if cursor == "" || cursor == mcp.EmptyCursor && rec.next[key] != cursor {
		pages = nil
	} else if pages == nil || cursor != rec.next[key] {
		return
	}
	for _, page := range pages {
		size += len(page.Answer)
	}
	if len(pages) >= limits.RecordPages || size > limits.RecordBytes {
		return
	}
	answer, err := withValue(answer, answer.ID, []byte("0"))
	if err != nil {
		return
	}
	pages = append(pages, record.Page{Cursor: cursor, Answer: bytes.Clone(answer.Raw)})
	next := answer.Result.Get("nextCursor").Key()
	put(&rec.next, key, next)
	if next != "" {
		put(&rec.part, key, pages)
	}
	if next == "" {
		s.noteList(p, key, pages)
	}
	if next == "" || next == mcp.EmptyCursor {
		s.keepRecord(p, key, pages)
	}
}

// noteList has a server start at once if its first list of tools is not its last: a call that woke it would come too soon.
func (s *Session) noteList(p *process, key record.Key, pages []record.Page) {
	if key.Method != mcp.MethodListTools {
		return
	}
	sum := sha256.New()
	for _, page := range pages {
		sum.Write(page.Answer)
	}
	digest := string(sum.Sum(nil))
	if before, listed := p.recording.tools[key]; listed && before != digest {
		s.keepRecord(p, record.Key{Server: key.Server, Launch: key.Launch, Method: record.Restless}, nil)
	}
	put(&p.recording.tools, key, digest)
}

// noteHabit records that a process asks the client for something before it has been given any work.
func (s *Session) noteHabit(p *process, question *mcp.Message) {
	if !p.worked && question.Method == mcp.MethodListRoots {
		s.state.AsksForRoots, s.unsaved = true, true
	}
	if p.worked || p.recording.launch == "" || question.Method == mcp.MethodPing {
		return
	}
	key := record.Key{Server: s.origin.Server, Launch: p.recording.launch, Method: record.Restless}
	if question.Method == mcp.MethodListRoots {
		key.Method = record.AsksForRoots
	}
	if _, noted := p.recording.whole[key]; !noted {
		s.keepRecord(p, key, nil)
	}
}

func (s *Session) keepRecord(p *process, key record.Key, pages []record.Page) {
	if len(p.recording.whole) < limits.Records {
		put(&p.recording.whole, key, pages)
		s.saveLater("a server's record", func() error { return s.host.Records.Put(key, pages) })
	}
}

// outdateRecords drops the server's records, but for those that p has just made, if it is not nil.
// An old one would otherwise be taken for a change back.
func (s *Session) outdateRecords(p *process) {
	s.saveLater("a server's record", func() error { return s.host.Records.Forget(s.origin.Server) })
	if p != nil {
		for key, pages := range p.recording.whole {
			if key.Method != mcp.MethodListTools && key.Method != mcp.MethodListPrompts {
				s.keepRecord(p, key, pages)
			}
		}
	}
}

// listDigest adds a page to the digest of those before it.
func listDigest(before []byte, request, answer *mcp.Message) []byte {
	if !request.Params.Get("cursor").Present() {
		before = nil
	}
	sum := sha256.Sum256(slices.Concat(before, answer.Result.Get(mcp.Lists[request.Method].Items).Raw))
	return sum[:12]
}
