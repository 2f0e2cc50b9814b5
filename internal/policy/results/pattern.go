package results

import (
	"regexp"
	"regexp/syntax"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// pattern is a schema's regular expression. One that Go cannot read, such as zod's for an e-mail
// address, matches everything.
type pattern struct {
	*compiled
	source string
	regexp *regexp.Regexp
}

func (c *compiled) pattern(source string) (jsonschema.Regexp, error) {
	c.spend(1)
	p := &pattern{compiled: c, source: source}
	tree, err := syntax.Parse(source, syntax.Perl)
	if err == nil && c.instructions+size(tree) <= limits.SchemaPatterns {
		c.instructions += size(tree)
		p.regexp, _ = regexp.Compile(source)
		cache.Lock()
		defer cache.Unlock()
		cache.bytes += size(tree)
	}
	return p, nil
}

// size is about the number of instructions that an expression compiles to.
func size(tree *syntax.Regexp) int {
	total := 1 + len(tree.Rune)
	for _, part := range tree.Sub {
		total += size(part)
	}
	return total * max(1, tree.Min, tree.Max)
}

func (p *pattern) String() string { return p.source }

func (p *pattern) MatchString(text string) bool {
	if p.spend(1); p.regexp == nil {
		p.guessed = true
		return true
	}
	return p.regexp.MatchReader(metered{strings.NewReader(text), p.compiled})
}

// metered lets a long match be stopped.
type metered struct {
	text *strings.Reader
	run  *compiled
}

func (m metered) ReadRune() (r rune, size int, err error) {
	if m.text.Len()%64 < 4 {
		m.run.spend(0)
	}
	return m.text.ReadRune()
}
