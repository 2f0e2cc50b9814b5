package lazy

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

// Recorder keeps what one process says after its start, and before it is put to work. It is not safe for
// concurrent use, and leaves the disk to Later.
type Recorder struct {
	Shelf  *Shelf
	Server string
	Launch string // empty if nothing is to be recorded
	Later  func(save func() error)

	worked bool
	whole  map[Key][]Page
	lists  map[Key]*list
}

// list is how far a client has read one.
type list struct {
	pages []Page // if there may be more
	next  string
	tools []byte // a digest of the last whole list of them
}

// keyOf is where the answer to a request is recorded, if it is one that can be. initialize is the params of the
// client's handshake.
func keyOf(server, launch string, request *mcp.Message, initialize []byte) (_ Key, recordable bool) {
	_, isList := mcp.Lists[request.Method]
	revision := request.Meta(mcp.MetaVersion)
	unusual := func(m mcp.Member) bool { return m.Name() != "cursor" && m.Name() != "_meta" }
	switch {
	case request.Method == mcp.MethodInitialize:
		revision = request.Params.Get("protocolVersion")
	case !isList && request.Method != mcp.MethodDiscover, slices.ContainsFunc(request.Params.Members, unusual):
		return Key{}, false
	case !revision.Present():
		revision = mcp.Value{Raw: initialize}.Object().Get("protocolVersion")
	}
	client := fmt.Sprintf("%t %s %s", request.Modern(), revision.Raw, request.Capabilities(initialize).Canonical())
	return Key{server, launch, client, request.Method}, launch != "" && revision.Present()
}

// perishable is a list of resources, which is the user's data and no part of the server's definition.
func perishable(method string, answer *mcp.Message) bool {
	return method == mcp.MethodListResources && !answer.Failed()
}

// Sent notes a request to the process, and reports whether that has still done no work.
func (r *Recorder) Sent(request *mcp.Message) (fresh bool) {
	if !request.Opens() {
		r.worked, r.whole = true, nil
	}
	return !r.worked
}

// Asked notes that the process asks the client for something, and reports whether that is before any work.
func (r *Recorder) Asked(method string) (fresh bool) {
	key := Key{Server: r.Server, Launch: r.Launch, Method: Restless}
	if method == mcp.MethodListRoots {
		key.Method = AsksForRoots
	}
	if _, noted := r.whole[key]; !noted && !r.worked && r.Launch != "" && method != mcp.MethodPing {
		r.keep(key, nil)
	}
	return !r.worked
}

// Answered records the answer to a request that was sent while the process was fresh. It is as the server gave it,
// with secrets masked.
func (r *Recorder) Answered(request, answer *mcp.Message, initialize []byte) {
	key, recordable := keyOf(r.Server, r.Launch, request, initialize)
	if !recordable || !answer.Finished() {
		return
	}
	if r.lists == nil {
		r.lists = map[Key]*list{}
	}
	l := cmp.Or(r.lists[key], new(list))
	r.lists[key] = l
	if !lasting(key.Method, answer) {
		r.Later(func() error { return r.Shelf.Drop(key) })
		r.noteTools(key, l, nil)
		return
	}
	pages, cursor := l.pages, request.Params.Get("cursor").Key()
	l.pages = nil
	if cursor == "" || cursor == mcp.EmptyCursor && l.next != cursor {
		pages = nil
	} else if pages == nil || cursor != l.next {
		return
	}
	size := len(answer.Raw)
	for _, page := range pages {
		size += len(page.Answer)
	}
	answer, err := answer.With(answer.ID, []byte("0"))
	if err != nil || len(pages) >= limits.RecordPages || size > limits.RecordBytes {
		return
	}
	pages = append(pages, Page{Cursor: cursor, Answer: bytes.Clone(answer.Raw)})
	l.next = answer.Result.Get("nextCursor").Key()
	if l.next == "" {
		r.noteTools(key, l, pages)
	} else {
		l.pages = pages
	}
	if l.next == "" || l.next == mcp.EmptyCursor {
		r.keep(key, pages)
	}
}

func lasting(method string, answer *mcp.Message) bool {
	switch {
	case !answer.Failed() && method == mcp.MethodListTools:
		// A server with no tools may still be loading them, and no call would ever wake it.
		return len(answer.Result.Get("tools").ItemsUpTo(0)) > 0
	case !answer.Failed():
		return !perishable(method, answer)
	case method == mcp.MethodDiscover: // old servers turn a probe away in many ways
		return answer.Code() != mcp.CodeInternal
	}
	return answer.Code() == mcp.CodeMethodNotFound && method != mcp.MethodInitialize
}

// noteTools has a server start at once if its first list of tools is not its last: a call that woke it would come
// too soon.
func (r *Recorder) noteTools(key Key, l *list, pages []Page) {
	if key.Method != mcp.MethodListTools {
		return
	}
	sum := sha256.New()
	for _, page := range pages {
		sum.Write(page.Answer)
	}
	if l.tools != nil && !bytes.Equal(l.tools, sum.Sum(nil)) {
		r.keep(Key{Server: key.Server, Launch: key.Launch, Method: Restless}, nil)
	}
	l.tools = sum.Sum(nil)
}

func (r *Recorder) keep(key Key, pages []Page) {
	if r.whole == nil {
		r.whole = map[Key][]Page{}
	}
	if len(r.whole) < limits.Records {
		r.whole[key] = pages
		r.Later(func() error { return r.Shelf.Put(key, pages) })
	}
}

// Outdate drops the server's records, which would otherwise be taken for a change back, but for those that this
// process has made and that are not pinned.
func (r *Recorder) Outdate() {
	r.Later(func() error { return r.Shelf.Forget(r.Server) })
	for key, pages := range r.whole {
		if key.Method != mcp.MethodListTools && key.Method != mcp.MethodListPrompts {
			r.keep(key, pages)
		}
	}
}
