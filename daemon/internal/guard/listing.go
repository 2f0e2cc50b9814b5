package guard

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/mcp"
)

var errLongList = fmt.Errorf("%w of %d tools and %d pages a list", mcp.ErrTooLarge, limits.ListTools, limits.ListPages)

// Listing is a session's tool list, page by page, so that reading one page again replaces that page
// and no other. It travels from one daemon to the next as JSON.
type Listing struct {
	Pages     []Page          `json:"pages,omitempty"`
	Fetched   bool            `json:"fetched,omitempty"` // by mcpguard, for a client that has not listed
	Withdrawn map[string]bool `json:"withdrawn,omitempty"`

	names map[string]int // on how many pages each stands
}

// Page is one answer to tools/list. Cursors are kept as digests, since they may be of any length.
type Page struct {
	Cursor string   `json:"cursor,omitempty"`
	Next   string   `json:"next,omitempty"`
	Tools  []string `json:"tools"`

	Bindings map[string][]mirror.Binding `json:"bindings,omitempty"` // by tool
	// By tool: those of its annotations that a guard reads.
	Hints map[string]json.RawMessage `json:"hints,omitempty"`
}

// ReadPage reads the answer to a tools/list. An answer without a list, such as an error, is no page.
func ReadPage(request, answer *mcp.Message) (*Page, error) {
	if err := answer.Result.Unambiguous("tools", "nextCursor"); err != nil {
		return nil, err
	}
	tools := answer.Result.Get("tools").ItemsUpTo(limits.ListTools)
	if tools == nil && answer.Result.Get("tools").Raw == nil {
		return nil, nil
	}
	if len(tools) > limits.ListTools {
		return nil, errLongList
	}
	page := &Page{Cursor: digest(request.Params.Get("cursor")), Next: digest(answer.Result.Get("nextCursor"))}
	for _, item := range tools {
		tool := item.Object()
		if err := tool.Unambiguous("name"); err != nil {
			return nil, err
		}
		if name, isText := tool.Get("name").Text(); isText && len(name) <= limits.ToolName {
			page.Tools = append(page.Tools, name)
			if bindings, _ := mirror.Bindings(tool.Get("inputSchema")); bindings != nil {
				if page.Bindings == nil {
					page.Bindings = map[string][]mirror.Binding{}
				}
				page.Bindings[name] = bindings
			}
			if hints := readHints(tool.Get("annotations").Object()); hints != nil {
				if page.Hints == nil {
					page.Hints = map[string]json.RawMessage{}
				}
				page.Hints[name] = hints
			}
		}
	}
	return page, nil
}

func readHints(annotations mcp.Object) (hints []byte) {
	for _, name := range []string{"readOnlyHint", "idempotentHint", "destructiveHint", "openWorldHint"} {
		if value := string(annotations.Get(name).Raw); value == "true" || value == "false" {
			hints = fmt.Appendf(hints, `,"%s":%s`, name, value)
		}
	}
	if hints == nil {
		return nil
	}
	hints[0] = '{'
	return append(hints, '}')
}

func digest(cursor mcp.Value) string {
	key := cursor.Key()
	if key == "" || key == mcp.EmptyCursor {
		return key
	}
	sum := sha256.Sum256([]byte(key))
	return hex.EncodeToString(sum[:12])
}

// Known reports whether there is a list to judge by.
func (l *Listing) Known() bool { return len(l.Pages) > 0 }

// Given reports whether the client has seen the list.
func (l *Listing) Given() bool { return l.Known() && !l.Fetched }

// Has reports whether exactly this name is listed.
func (l *Listing) Has(name string) bool { return l.index()[name] > 0 }

// Bindings returns the arguments that a call to this tool repeats in HTTP headers.
func (l *Listing) Bindings(name string) []mirror.Binding {
	for i := range l.Pages {
		if bindings := l.Pages[i].Bindings[name]; bindings != nil {
			return bindings
		}
	}
	return nil
}

// Hints returns a tool's annotations, as the client was given them.
func (l *Listing) Hints(name string) mcp.Value {
	for i := range l.Pages {
		if hints := l.Pages[i].Hints[name]; hints != nil {
			return mcp.Value{Raw: hints}
		}
	}
	return mcp.Value{}
}

// Names yields each once.
func (l *Listing) Names() iter.Seq[string] { return maps.Keys(l.index()) }

// Len is the number of names.
func (l *Listing) Len() int { return len(l.index()) }

func (l *Listing) index() map[string]int {
	if l.names == nil {
		l.names = map[string]int{}
		for _, page := range l.Pages {
			l.count(page)
		}
	}
	return l.names
}

func (l *Listing) count(page Page) {
	for _, name := range page.Tools {
		l.names[name]++
		delete(l.Withdrawn, name)
	}
}

// Add puts a page in its place. more is false if the page ends the list, by having no next cursor or
// one that repeats. A page that would pass the limits changes nothing.
func (l *Listing) Add(page Page) (more bool, err error) {
	at := l.place(page)
	wrapped := at == 0 && page.Cursor == mcp.EmptyCursor && l.endsEmpty()
	repeats := func(p Page) bool { return p.Cursor == page.Next }
	more = page.Next != "" && !repeats(page) && !slices.ContainsFunc(l.Pages[:at], repeats)
	end := min(at+1, len(l.Pages))
	if !more || l.Fetched {
		end = len(l.Pages)
	}
	total := len(page.Tools)
	for i, other := range l.Pages {
		if i < at || i >= end {
			total += len(other.Tools)
		}
	}
	if at >= limits.ListPages || total > limits.ListTools {
		return false, errLongList
	}
	l.index()
	l.count(page)
	for _, old := range l.Pages[at:end] {
		l.withdraw(old)
	}
	l.Pages, l.Fetched = slices.Replace(l.Pages, at, end, page), false
	return more && !wrapped, nil
}

// place finds a page's position. Cursors may differ from walk to walk, so it goes by the page before.
func (l *Listing) place(page Page) int {
	cursor := page.Cursor
	if cursor == "" || l.Fetched || cursor == mcp.EmptyCursor && l.startsOver(page) {
		return 0
	}
	if before := slices.IndexFunc(l.Pages, func(p Page) bool { return p.Next == cursor }); before >= 0 {
		return before + 1
	}
	if same := slices.IndexFunc(l.Pages, func(p Page) bool { return p.Cursor == cursor }); same >= 0 {
		return same
	}
	return len(l.Pages)
}

// FromStart reports whether the first page is there.
func (l *Listing) FromStart() bool {
	return l.Known() && (l.Pages[0].Cursor == "" || l.Pages[0].Cursor == mcp.EmptyCursor)
}

func (l *Listing) endsEmpty() bool {
	return l.Known() && l.Pages[len(l.Pages)-1].Next == mcp.EmptyCursor
}

// startsOver reports whether the page that an empty cursor brought is the first, as it is for most servers.
func (l *Listing) startsOver(page Page) bool {
	if !slices.ContainsFunc(l.Pages, func(p Page) bool { return p.Next == mcp.EmptyCursor }) ||
		l.Pages[0].Cursor == mcp.EmptyCursor {
		return true
	}
	first := map[string]bool{}
	for _, name := range l.Pages[0].Tools {
		first[name] = true
	}
	return slices.ContainsFunc(page.Tools, func(name string) bool { return first[name] })
}

func (l *Listing) withdraw(page Page) {
	if l.Withdrawn == nil {
		l.Withdrawn = map[string]bool{}
	}
	for _, name := range page.Tools {
		l.names[name]--
		if l.names[name] > 0 {
			continue
		}
		delete(l.names, name)
		if !l.Fetched && len(l.Withdrawn) < limits.ListTools {
			l.Withdrawn[name] = true
		}
	}
}

// Forget drops the list, so that the next call needs a new one.
func (l *Listing) Forget() { *l = Listing{} }

// DropInvalidTools takes out of a list the tools whose x-mcp-header is invalid, as a client of an HTTP
// server must, and says why for each.
func DropInvalidTools(list *mcp.Message) (_ *mcp.Message, dropped []string, err error) {
	tools := list.Result.Get("tools")
	var kept [][]byte
	for _, item := range tools.Items() {
		tool := item.Object()
		if _, invalid := mirror.Bindings(tool.Get("inputSchema")); invalid != nil {
			name, _ := tool.Get("name").Text()
			dropped = append(dropped, fmt.Sprintf("%s: %v", quoted(name), invalid))
		} else {
			kept = append(kept, item.Raw)
		}
	}
	if dropped != nil {
		list, err = list.Apply(tools.Replace(fmt.Appendf(nil, "[%s]", bytes.Join(kept, []byte(",")))))
	}
	return list, dropped, err
}
