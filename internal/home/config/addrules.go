package config

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/home/tomledit"
)

// AddRules adds to the rules of each server, in one write.
func AddRules(ctx context.Context, path string, rules map[string][]settings.Rule) error {
	return edit(ctx, path, func(cfg *Config, doc *tomledit.Document) ([]byte, error) {
		for _, name := range slices.Sorted(maps.Keys(rules)) {
			if _, err := cfg.Server(name); cfg.Named(name) == nil {
				return nil, err
			}
			for _, rule := range rules[name] {
				pairs, err := pairsOf(reflect.ValueOf(rule))
				if err != nil {
					return nil, err
				}
				file, err := doc.AddToTables(cfg.Named(name).rulesPath(), pairs)
				if err == nil {
					doc, err = tomledit.Parse(file)
				}
				if err != nil {
					return nil, err
				}
			}
		}
		return doc.Bytes(), nil
	})
}

// RuleText is a rule as it would stand in the config, for this server.
func (s *Server) RuleText(rule settings.Rule) (string, error) {
	pairs, err := pairsOf(reflect.ValueOf(rule))
	return strings.Join(tomledit.TableItem(s.rulesPath(), pairs), "\n"), err
}

func (s *Server) rulesPath() []string {
	if s.Builtin {
		return []string{"builtin", "rules"}
	}
	return []string{"servers", s.Name, "rules"}
}
