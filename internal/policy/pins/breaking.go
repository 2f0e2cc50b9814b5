package pins

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Breaking gives the reasons why a call that fits the old definition may not fit the new one,
// or may do something else there. They quote the server's words.
func Breaking(kind Kind, old, new []byte) []string { //nolint:revive,predeclared // as in Change
	if kind == Instructions || old == nil {
		return nil
	}
	was, now := parse(old), parse(new)
	if was == nil || now == nil {
		return []string{"the definition cannot be read"}
	}
	var found []reason
	if kind == Prompt {
		found = lostKeys(promptShape(was), promptShape(now))
	} else if was, now = was.get("inputSchema"), now.get("inputSchema"); was.spelled(inSchema) != now.spelled(
		inSchema) {
		c := comparison{
			oldRoot: was, newRoot: now, steps: limits.PinStepsPerByte * (len(old) + len(new)),
			done: map[[2]*node][]reason{}, own: map[*node]shape{},
		}
		found = c.schemas(was, now, 0)
		if c.steps < 0 {
			return []string{"the input schema is too intricate to compare"}
		}
	}
	var words []string
	for _, r := range distinct(found) {
		subject := "the input"
		if r.path != "" {
			subject = quoted(r.path)
		}
		words = append(words, subject+" "+r.what)
	}
	return words
}

// reason is one break, at a path below the schema that was compared.
type reason struct{ path, what string }

func distinct(all []reason) (some []reason) {
	for _, r := range all {
		if len(some) < limits.PinReasons && !slices.Contains(some, r) {
			some = append(some, r)
		}
	}
	return some
}

func below(step string, reasons []reason) (moved []reason) {
	for _, r := range reasons {
		if r.path != "" && r.path[0] != '[' {
			r.path = "." + r.path
		}
		moved = append(moved, reason{textutil.Cut(step[:min(len(step), 1<<10)]+r.path, 200), r.what})
	}
	return moved
}

func promptShape(prompt *node) shape {
	s := shape{properties: map[string]*node{}, required: map[string]bool{}}
	for _, argument := range prompt.get("arguments").list() {
		name := argument.get("name").text()
		s.properties[name] = argument
		if argument.get("required").is('t') {
			s.required[name] = true
		}
	}
	return s
}

func lostKeys(was, now shape) (found []reason) {
	for _, name := range slices.Sorted(maps.Keys(now.required)) {
		if !was.required[name] {
			found = append(found, reason{name, "is now required"})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(was.properties)) {
		if now.properties[name] == nil {
			found = append(found, reason{name, "was removed"})
		}
	}
	return found
}

// comparison has a budget of steps, since references and unions let a small schema stand for a vast one.
type comparison struct {
	oldRoot, newRoot *node
	steps            int
	done             map[[2]*node][]reason
	own              map[*node]shape
}

func (c *comparison) spend(steps, depth int) bool {
	c.steps -= steps
	if depth > limits.Nesting {
		c.steps = -1
	}
	return c.steps >= 0
}

func (c *comparison) schemas(was, now *node, depth int) []reason {
	pair := [2]*node{was, now}
	if found, met := c.done[pair]; met || now == nil || !c.spend(1, depth) {
		return found
	}
	c.done[pair] = nil // a schema that contains itself adds nothing the second time
	olds, news := c.shapes(c.oldRoot, was, nil), c.shapes(c.newRoot, now, nil)
	found := c.lostDefaults(olds, news)
	var lost types
	for i, old := range olds {
		if depth == 0 || old.types == anyType && old.properties != nil {
			old.types &= objectType // generators leave out a type that goes without saying
		}
		for t := types(1); t < anyType; t <<= 1 {
			if old.types&t == 0 || !c.spend(len(news), depth) {
				continue
			}
			// Starting at the same position finds the twin at once in a union that kept its order.
			var takers []*shape
			for j := range news {
				if s := &news[(i+j)%len(news)]; s.types&t != 0 {
					takers = append(takers, s)
				}
			}
			if takers == nil {
				lost |= t
				continue
			}
			found = append(found, c.lostValues(t, old, takers)...)
			found = append(found, c.closest(t, old, takers, depth+1)...)
		}
	}
	if lost != 0 {
		found = append(found, reason{"", "no longer takes " + lost.String()})
	}
	c.done[pair] = distinct(found)
	return c.done[pair]
}

// lostDefaults finds what a call that leaves a key out would no longer mean. Null says as much as no default.
func (c *comparison) lostDefaults(olds, news []shape) (found []reason) {
	spelled := func(s shape) string {
		if s.fallback == nil || s.fallback.is('n') {
			return ""
		}
		text := s.fallback.spelled(inData)
		c.spend(len(text)/8, 0)
		return text
	}
	kept, now := map[string]bool{"": true}, ""
	for _, s := range news {
		if c.steps >= 0 {
			text := spelled(s)
			kept[text], now = true, cmp.Or(now, text)
		}
	}
	for _, s := range olds {
		if c.steps < 0 {
			return nil
		}
		switch was := spelled(s); {
		case kept[was]:
		case now == "":
			found = append(found, reason{"", "no longer defaults to " + textutil.Line(was, 80)})
		default:
			what := "now defaults to " + textutil.Line(now, 80) + ", not " + textutil.Line(was, 80)
			found = append(found, reason{"", what})
		}
	}
	return found
}

func (c *comparison) lostValues(t types, old shape, takers []*shape) (found []reason) {
	if slices.ContainsFunc(takers, func(s *shape) bool { return s.values == nil }) {
		return nil
	}
	values := old.values
	switch {
	case values != nil:
	case t == nullType:
		return nil
	case t == booleanType:
		values = map[string]types{"true": t, "false": t}
	default:
		return []reason{{"", "now takes only listed values"}}
	}
	if !c.spend(len(values), 0) {
		return nil
	}
	for _, value := range slices.Sorted(maps.Keys(values)) {
		taken := func(s *shape) bool { return !c.spend(1, 0) || s.values[value] != 0 }
		if values[value] == t && !slices.ContainsFunc(takers, taken) {
			found = append(found, reason{"", "no longer takes " + textutil.Line(value, 80)})
		}
	}
	return found
}

// closest compares what is inside an object or an array with the alternative that suits it best.
func (c *comparison) closest(t types, old shape, takers []*shape, depth int) (best []reason) {
	for i, now := range takers {
		var found []reason
		switch {
		case t < arrayType, !c.spend(old.size()+now.size(), depth):
		case t == objectType:
			found = lostKeys(old, *now)
			for _, name := range slices.Sorted(maps.Keys(old.properties)) {
				found = append(found, below(name, c.schemas(old.properties[name], now.properties[name], depth))...)
			}
		case t == arrayType:
			found = below("[]", c.schemas(old.items, now.items, depth))
			for j := range max(len(old.tuple), len(now.tuple)) {
				found = append(found, below("["+strconv.Itoa(j)+"]", c.schemas(old.item(j), now.item(j), depth))...)
			}
		}
		if len(found) == 0 {
			return nil
		}
		if i == 0 || len(found) < len(best) {
			best = found
		}
	}
	return best
}
