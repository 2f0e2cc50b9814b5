package setup

import (
	"context"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
)

// Add adds a server to the config. As in a setup, the secrets that are written out in it go to the
// keystore, and become references. It returns their names.
func Add(ctx context.Context, h home.Dir, server *config.Server, notices io.Writer) (stored []string, err error) {
	if err := server.Validate(); err != nil {
		return nil, err
	}
	cfg, err := config.Load(h.Config())
	if err != nil {
		return nil, err
	}
	taken, err := secrets.List(h, cfg)
	if err != nil {
		return nil, err
	}
	t := &translation{server: server, secrets: map[string]string{}}
	for _, secret := range taken {
		t.secrets[secret.Name] = "\x00" // which no value is
	}
	t.extract()
	defer func() {
		for _, name := range stored {
			if err != nil {
				_ = secrets.Remove(ctx, h, name, io.Discard) // one that stays is in `secret list`
			}
		}
	}()
	for _, name := range slices.Sorted(maps.Keys(t.secrets)) {
		if t.secrets[name] == "\x00" {
			continue
		}
		if err := secrets.Set(ctx, h, name, t.secrets[name], notices); err != nil {
			return stored, err
		}
		stored = append(stored, name)
	}
	return stored, addServer(ctx, h, server)
}

// extract rewrites a server that is in our config's spelling already.
func (t *translation) extract() {
	s := t.server
	rewrite := func(text string, spans []detect.Span, decode bool) string {
		if len(spans) == 0 {
			return text
		}
		var value editors.Value
		references := config.References(text)
		for i, literal := range strings.Split(config.Blanked(text), "\x00") {
			value = append(value, editors.Piece{Text: literal})
			if i < len(references) {
				value = append(value, editors.Piece{Text: references[i], Placeholder: true})
			}
		}
		return t.template("", value, spans, decode, func(reference editors.Piece) string { return reference.Text })
	}
	for _, key := range slices.Sorted(maps.Keys(s.Env)) {
		s.Env[key] = rewrite(s.Env[key], detect.InVariable(key, config.Blanked(s.Env[key])), false)
	}
	blanked := make([]string, len(s.Args))
	for i, arg := range s.Args {
		blanked[i] = config.Blanked(arg)
	}
	for i, spans := range detect.InArgs(blanked) {
		s.Args[i] = rewrite(s.Args[i], spans, false)
	}
	s.URL = rewrite(s.URL, detect.InURL(config.Blanked(s.URL)), true)
	for _, name := range slices.Sorted(maps.Keys(s.Headers)) {
		s.Headers[name] = rewrite(s.Headers[name], detect.InHeader(name, config.Blanked(s.Headers[name])), false)
	}
}
