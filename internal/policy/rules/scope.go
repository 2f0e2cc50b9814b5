package rules

import (
	"cmp"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// Binding says how one service's tools name what they work on. It goes by the names of arguments, so that it also
// holds a tool that the server adds later. A place is written as its arguments, as in "owner/repo" or "org/*".
type Binding struct {
	Places   []string          // a call is bound by one that its tool's schema has
	Others   []string          // must be in scope if they are given, and bind nothing
	Makes    map[string]string // by tool: the place that it creates
	Searches []string          // tools whose q or query takes GitHub's qualifiers
	Free     []string          // tools that touch no place
	Loose    []string          // arguments that may lead to any place
	Prose    []string          // arguments that never stand in a URL's path
	ID       string            // the characters of a place's other name, which cannot be compared with its first
}

// Scope holds a call to the places that scope matches. What it cannot tell, it has the user asked about.
func (b *Binding) Scope(scope []string, tool string, arguments, inputSchema mcp.Value) Result {
	if matchesAny(b.Free, tool) || tool == mcp.MethodGetPrompt {
		return Result{}
	}
	c := scoped{Binding: b, scope: scope, arguments: arguments}
	for _, place := range b.Places {
		first, _, _ := strings.Cut(place, "/")
		c.bound = c.visit(place) && declares(inputSchema, first) || c.bound
	}
	for _, place := range b.Others {
		c.visit(place)
	}
	if place, makes := b.Makes[tool]; makes {
		first, _, _ := strings.Cut(place, "/")
		if c.bound = c.visit(place) && declares(inputSchema, first); !c.bound {
			c.doubt = "it creates something in a place that it does not name"
		}
	}
	if head, _ := c.text("head"); strings.Contains(head, ":") && b.Searches != nil { // a branch of another's fork
		owner, _, _ := strings.Cut(head, ":")
		repo, _ := c.text("repo")
		c.admit(owner + "/" + repo)
	}
	if matchesAny(b.Searches, tool) {
		c.search(inputSchema)
	}
	c.strays()
	demand := "it must stay within " + either(scope) + ", "
	switch {
	case c.fault != "":
		return Result{Failed: true, Text: demand + "but " + c.fault}
	case c.doubt != "" || !c.bound:
		return Result{Failed: true, Ask: true,
			Text: demand + "and " + cmp.Or(c.doubt, "mcpguard cannot tell what this call would reach")}
	}
	return Result{}
}

// Describe says in a few words what Scope asks of a tool's calls. It cannot bind one that names no place.
func (b *Binding) Describe(scope []string, tool string, inputSchema mcp.Value) (demand string, binds bool) {
	if matchesAny(b.Free, tool) {
		return "", true
	}
	places := b.Places
	if place, makes := b.Makes[tool]; makes {
		places = []string{place}
	}
	binds = matchesAny(b.Searches, tool) || slices.ContainsFunc(places, func(place string) bool {
		first, _, _ := strings.Cut(place, "/")
		return declares(inputSchema, first)
	})
	return "it must stay within " + either(scope), binds
}

func matchesAny(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return textutil.Glob(pattern, name) })
}

// scoped is one call, as far as it has been read.
type scoped struct {
	*Binding
	scope        []string
	arguments    mcp.Value
	bound        bool
	fault, doubt string
}

func (c *scoped) text(arg string) (text string, given bool) {
	found := Find(arg, c.arguments)
	if len(found.Values) > 1 || c.arguments.Object().Get(arg).Items() != nil {
		found.fault = name(arg) + " is a list"
	}
	if c.fault = cmp.Or(c.fault, found.fault); len(found.Values) != 1 {
		return "", false
	}
	text, isText := found.Values[0].Text()
	if !isText {
		text = string(found.Values[0].Raw)
	}
	return text, text != ""
}

// visit judges a place, and reports whether the call names all of it.
func (c *scoped) visit(place string) (named bool) {
	parts, missing, some := strings.Split(place, "/"), 0, false
	for i, arg := range parts {
		if arg == "*" {
			continue
		}
		text, given := c.text(arg)
		if plain, err := url.PathUnescape(text); err == nil && len(parts) == 1 {
			text = plain
		}
		if !given {
			missing++
		} else if !plainName().MatchString(text) || climbs(text) || i > 0 && strings.Contains(text, "/") {
			c.fault = cmp.Or(c.fault, quote(text)+" is not a plain name")
		}
		parts[i], some = text, some || given
	}
	if missing == 0 {
		c.admit(strings.Join(parts, "/"))
	} else if some && slices.Contains(c.Others, place) {
		c.doubt = "it names only a part of " + place
	}
	return missing == 0
}

var plainName = textutil.LazyRegexp(`^#?[\w.-]+(/[\w.-]+)*$`)

func (c *scoped) admit(place string) {
	isID := func(text string) bool { return c.ID != "" && strings.Trim(strings.TrimSuffix(text, "/*"), c.ID) == "" }
	fold := func(text string) string { return strings.ToLower(strings.TrimPrefix(text, "#")) }
	switch {
	case slices.ContainsFunc(c.scope, func(in string) bool { return textutil.Glob(fold(in), fold(place)) }):
	case slices.ContainsFunc(c.scope, func(in string) bool { return isID(in) != isID(place) }):
		c.doubt = quote(place) + " may be another name for one of those, or not"
	default:
		c.fault = cmp.Or(c.fault, "it names "+quote(place))
	}
}

var (
	qualifier = textutil.LazyRegexp(`(?i)(-?)\b(repo|org|user|owner):\s*"?([^\s"()]*)`)
	phrase    = textutil.LazyRegexp(`"[^"]*"`)
	// What may turn a qualifier into one alternative of several, its opposite, or mere text.
	operator = textutil.LazyRegexp(`(?i)\b(OR|NOT)\b|[()"\\|]|(^|[\s:])/|\S(repo|org|user|owner):`)
)

// search is bound by a qualifier that every hit must meet. The server adds one for owner and repo, if there is none.
func (c *scoped) search(inputSchema mcp.Value) {
	query, _ := c.text(map[bool]string{true: "q", false: "query"}[declares(inputSchema, "q")])
	named := qualifier().FindAllStringSubmatch(query, -1)
	for _, match := range named {
		for place := range strings.SplitSeq(match[3], ",") {
			if !strings.EqualFold(match[2], "repo") {
				place += "/*"
			}
			if match[1] == "" {
				c.admit(place)
			}
		}
	}
	bare := phrase().ReplaceAllString(query, "x")
	switch {
	case named == nil && !c.bound:
		c.fault = cmp.Or(c.fault, "its query searches everywhere; add repo:OWNER/NAME to it")
	case operator().MatchString(bare) || strings.Contains(query, `\`):
		c.doubt = "its query has operators, which may reach further"
	case named != nil:
		c.bound = narrowing().MatchString(bare)
	}
}

var narrowing = textutil.LazyRegexp(`(^| )(repo|org|user):[\w.-]`)

// strays looks for other ways out. Servers put arguments into a URL's path as they are.
func (c *scoped) strays() {
	for _, member := range c.arguments.Object().Members {
		arg := member.Name()
		if matchesAny(c.Loose, strings.ToLower(arg)) && member.Present() {
			c.doubt = quote(arg) + " may belong to any other"
		}
		if matchesAny(c.Prose, arg) {
			continue
		}
		for _, value := range append(member.Items(), member.Value) {
			if text, _ := value.Text(); climbs(text) {
				c.doubt = "the .. in " + quote(arg) + " may lead out"
			}
		}
	}
}

var asAURLReads = strings.NewReplacer("\t", "", "\r", "", "\n", "", "%2e", ".", "%2f", "/", "%5c", "/", `\`, "/",
	"?", "/", "#", "/")

func climbs(text string) bool {
	text = asAURLReads.Replace(asAURLReads.Replace(strings.ToLower(text))) // twice, for a break within an escape
	for segment := range strings.SplitSeq(text, "/") {
		if strings.TrimFunc(segment, func(r rune) bool { return r <= ' ' }) == ".." {
			return true
		}
	}
	return false
}
