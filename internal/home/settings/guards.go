// Package settings is the config's guard keys, apart from the reading of files, so that a guard links no I/O.
package settings

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Guards holds the keys that take effect at once, and that [defaults] may set.
type Guards struct {
	List    string   `toml:"list" oneof:"auto strict"`
	Folders []string `toml:"folders"`
	ByName  bool     `toml:"by_name"` // nothing starts it unless it is named
	Harden  bool     `toml:"harden"`  // false is the user's choice to leave it as it is

	Allow []string `toml:"allow"` // nil is every tool; empty is none
	Hide  []string `toml:"hide"`
	Ask   []string `toml:"ask"`
	Rules []Rule   `toml:"rules"`

	Preset string   `toml:"preset" oneof:"none careful read-only"` // empty is none
	Scope  []string `toml:"scope"`                                 // nil is everything

	Pin      string `toml:"pin" oneof:"keep hold off"`
	NewTools string `toml:"new_tools" oneof:"hold allow"`
	Stage    string `toml:"stage" oneof:"dev staging prod"`

	Redact       []string `toml:"redact"`
	RedactExcept []string `toml:"redact_except"`
	Unmask       bool     `toml:"unmask"`
	Sampling     string   `toml:"sampling" oneof:"allow deny"`
	MaxResult    Size     `toml:"max_result"`
	DropFields   []string `toml:"drop_fields"`

	// Nil leaves a label to the built-in data.
	Private   []string `toml:"private"`
	Untrusted []string `toml:"untrusted"`
	Outbound  []string `toml:"outbound"`
	Flow      string   `toml:"flow" oneof:"log ask deny"`

	Timeout Duration `toml:"timeout"`
	Rate    Rate     `toml:"rate"`
	Serial  []string `toml:"serial"`
	Loop    int      `toml:"loop"`
	Join    bool     `toml:"join"`

	Start string   `toml:"start" oneof:"lazy eager"`
	Idle  Duration `toml:"idle"`

	// Layers are those that have been laid over the user's keys. What cannot be merged is read from there.
	Layers []Layer `json:",omitempty"`
}

// Shows reports whether allow and hide let a client see and call the tool.
func (g Guards) Shows(tool string) bool {
	return (g.Allow == nil || anyMatches(g.Allow, tool)) && !anyMatches(g.Hide, tool) &&
		!slices.ContainsFunc(g.Layers, func(l Layer) bool { return l.Allow != nil && !anyMatches(l.Allow, tool) })
}

// Asks reports whether every call of the tool needs the user's approval.
func (g Guards) Asks(tool string) bool { return anyMatches(g.Ask, tool) }

func anyMatches(patterns []string, name string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return textutil.Glob(pattern, name) })
}

// Rule bounds one argument of the tools that Tool matches. Exactly one of Only, Never, Under and SQL is set.
type Rule struct {
	Tool  string   `toml:"tool"`
	Arg   string   `toml:"arg"`
	Only  []string `toml:"only"`
	Never []string `toml:"never"`
	Under []string `toml:"under"`
	SQL   string   `toml:"sql" oneof:"read-only"`
	Else  string   `toml:"else" oneof:"deny ask"` // empty is deny

	File string `json:",omitempty"` // that it came from, if that is not the user's config
}

// Within reports whether path is folder or lies under it. It compares whole components, as written.
func Within(path, folder string) bool {
	rest, err := filepath.Rel(folder, path)
	return err == nil && (rest == "." || filepath.IsLocal(rest))
}

// Formats are the names that redact_except knows after "format:". Package detect is held to them by a test.
var Formats = strings.Fields(`
	1password age anthropic atlassian aws-access-key aws-bedrock aws-secret-key azure-key card databricks
	digitalocean discord-webhook docker doppler email figma github github-fine-grained gitlab google-api-key
	google-client-secret google-oauth grafana groq huggingface iban jwt linear named-secret notion npm openai
	openai-legacy openrouter perplexity phone planetscale postman private-key pulumi pypi replicate rubygems
	sendgrid sentry sentry-organization shopify slack slack-webhook stripe stripe-webhook supabase tailscale
	tavily telegram twilio url-password vault xai`)
