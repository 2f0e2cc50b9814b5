package review

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/connect"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/policy/pins"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/mcp"
)

// finding is what one server offers now.
type finding struct {
	portable entry // as it goes in the file
	literal  entry // with this machine's folders left in
	err      error
}

// survey starts the servers, a few at a time.
func survey(ctx context.Context, h home.Dir, cfg *config.Config, here control.Origin, names []string) []finding {
	const atOnce = 4
	var group sync.WaitGroup
	findings, turns := make([]finding, len(names)), make(chan struct{}, atOnce)
	for i, name := range names {
		turns <- struct{}{}
		group.Go(func() {
			defer func() { <-turns }()
			origin := here
			origin.Server = name
			findings[i].err = findings[i].inspect(ctx, h, cfg, origin)
		})
	}
	group.Wait()
	return findings
}

func (f *finding) inspect(ctx context.Context, h home.Dir, cfg *config.Config, origin control.Origin) error {
	server := cfg.Servers[origin.Server]
	switch {
	case server == nil:
		return errors.New("it is not in the config; add it with `mcpguard add`")
	case server.ArgSlots() > len(origin.Args):
		return fmt.Errorf("it takes %d argument(s); give them after --", server.ArgSlots())
	}
	origin.Args = origin.Args[:server.ArgSlots()]
	offer, err := connect.Inspect(ctx, h, origin)
	if errors.Is(err, connect.ErrLogin) {
		return fmt.Errorf("%w; run `mcpguard login %s`", err, server.Name)
	} else if err != nil {
		return err
	}
	var scrub scrubber
	slots := config.Slots{Cwd: string(origin.Cwd), Env: origin.Env.Strings(), Args: origin.Args.Strings()}
	slots.Secret = func(name string) (string, error) {
		value, err := secrets.Read(ctx, h, cfg, name, slots.Env)
		if err == nil {
			scrub.secrets.Add(name, value)
		}
		return value, err
	}
	filled, err := server.Fill(slots)
	if err != nil {
		return err
	}
	scrub.addCredentials(filled)
	scrub.addFolders(slots.Cwd, slots.Args)
	if f.literal, err = newEntry(offer, scrub.withoutSecrets); err != nil {
		return err
	}
	f.portable, err = newEntry(offer, func(definition []byte) []byte { return scrub.withoutFolders(scrub.withoutSecrets(definition)) })
	return err
}

func newEntry(offer connect.Offer, scrub func([]byte) []byte) (e entry, err error) {
	if offer.Instructions.Present() {
		e.Instructions = scrub(offer.Instructions.Raw)
	}
	if tooDeep(e.Instructions) {
		return e, errors.New("its instructions are not text")
	}
	if e.Tools, err = byName(pins.Tool, offer.Tools, scrub); err == nil {
		e.Prompts, err = byName(pins.Prompt, offer.Prompts, scrub)
	}
	return e, err
}

func byName(kind pins.Kind, items []mcp.Value, scrub func([]byte) []byte) (definitions, error) {
	all := definitions{}
	for _, item := range items {
		text := scrub(item.Raw)
		name, named := mcp.Value{Raw: text}.Object().Get("name").Text()
		switch {
		case !named:
			return nil, fmt.Errorf("it lists a %s with no name", kind)
		case all[name] != nil && !bytes.Equal(all[name], text):
			return nil, fmt.Errorf("it lists the %s twice, in different words", Title(kind, name))
		case tooDeep(text):
			return nil, fmt.Errorf("its %s is nested over %d deep", Title(kind, name), limits.LockNesting)
		}
		all[name] = text
	}
	return all, nil
}

func tooDeep(definition []byte) bool {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(definition), jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
	for decoder.StackDepth() <= limits.LockNesting {
		if _, err := decoder.ReadToken(); err != nil {
			return false
		}
	}
	return true
}
