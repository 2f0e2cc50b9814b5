package results

import (
	"bytes"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func (c *compiled) start() {
	c.steps, c.deadline, c.guessed = 0, time.Now().Add(limits.SchemaTime), false
}

// spend stops a run that is over its budget. The library has no other way out, and a few nested
// references can make it take years.
func (c *compiled) spend(steps int) {
	if c.steps += steps; c.steps > limits.SchemaSteps || time.Now().After(c.deadline) {
		panic("over budget")
	}
}

// meter makes a subschema pay before it works, through its format, which the library tries first
// but for type, enum and const. If it is formed, a string that was cut fails it.
func (c *compiled) meter(s *jsonschema.Schema, formed bool) {
	if s.Enum != nil || s.Const != nil {
		s.AllOf = append(s.AllOf, &jsonschema.Schema{DraftVersion: s.DraftVersion, Location: s.Location, Enum: s.Enum, Const: s.Const})
		s.Enum, s.Const = nil, nil
	}
	if s.UniqueItems {
		s.UniqueItems, s.Extensions = false, append(s.Extensions, unique{})
	}
	format, own := s.Format, 1+len(s.AllOf)+len(s.AnyOf)+len(s.OneOf)+len(s.Required)
	s.Format = &jsonschema.Format{Validate: func(value any) error {
		items, _ := value.([]any)
		members, _ := value.(map[string]any)
		c.spend(own + len(items) + len(members))
		if text, _ := value.(string); formed && strings.Contains(text, CutMark) {
			return errors.New("it was cut")
		}
		// The library would compile a result's own expression, at any cost.
		if format == nil || format.Name == "regex" {
			return nil
		}
		return format.Validate(value)
	}}
}

// unique is uniqueItems in linear time. The library compares every pair of items that hash alike.
type unique struct{}

func (unique) Validate(context *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen := map[string]bool{}
	for _, item := range items {
		text, _ := json.Marshal(item)
		seen[string(text)] = true
	}
	if len(seen) < len(items) {
		context.AddError(&kind.UniqueItems{})
	}
}

func decode(text []byte) (any, bool) {
	value, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	return value, err == nil && modest(value, 0)
}

// modest is false for what makes a single step slow: the library computes 1e999999 in full, and
// copies a path at each level.
func modest(value any, depth int) bool {
	ok := depth <= 64
	switch value := value.(type) {
	case json.Number:
		_, exponent, _ := strings.Cut(strings.ToLower(string(value)), "e")
		return len(value) <= 400 && len(strings.TrimLeft(exponent, "+-")) <= 3
	case []any:
		for _, item := range value {
			ok = ok && modest(item, depth+1)
		}
	case map[string]any:
		for _, member := range value {
			ok = ok && modest(member, depth+1)
		}
	}
	return ok
}
