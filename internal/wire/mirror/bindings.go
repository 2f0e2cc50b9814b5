// Package mirror knows which parts of a request revision 2026-07-28 repeats in HTTP headers.
package mirror

import (
	"bytes"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/mcp"
)

const (
	annotation = "x-mcp-header"
	maxDepth   = 32 // each level reads its part of the schema again
	maxBound   = 64
)

var headerToken = regexp.MustCompile("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

// Binding says that the argument at Path is repeated in the header Mcp-Param-NAME.
type Binding struct {
	Name string   `json:"name"`
	Path []string `json:"path"`
}

// Bindings reads a tool's input schema. An error means that the specification calls the tool invalid.
func Bindings(schema mcp.Value) ([]Binding, error) {
	var found bindings
	if err := found.walk(schema, []string{}, 0); err != nil {
		return nil, err
	}
	return found, nil
}

type bindings []Binding

// walk looks through a schema. path is nil once the way from the root has left `properties`.
func (b *bindings) walk(schema mcp.Value, path []string, depth int) error {
	if !bytes.Contains(schema.Raw, []byte(`"`+annotation+`"`)) {
		return nil
	}
	if depth > maxDepth {
		return errors.New(annotation + " is nested too deeply")
	}
	var errs []error
	for _, item := range schema.Items() {
		errs = append(errs, b.walk(item, nil, depth+1))
	}
	object := schema.Object()
	for _, member := range object.Members {
		switch keyword := member.Name(); keyword {
		case annotation:
			errs = append(errs, b.add(member.Value, object.Get("type"), path))
		case "default", "const", "enum", "examples": // data, not schemas
		case "properties", "patternProperties", "dependentSchemas", "$defs", "definitions":
			for _, named := range member.Object().Members {
				var below []string
				if keyword == "properties" && path != nil {
					below = append(slices.Clip(path), named.Name())
				}
				errs = append(errs, b.walk(named.Value, below, depth+1))
			}
		default:
			errs = append(errs, b.walk(member.Value, nil, depth+1))
		}
	}
	if at := slices.IndexFunc(errs, func(err error) bool { return err != nil }); at >= 0 {
		return errs[at]
	}
	return nil
}

func (b *bindings) add(header, types mcp.Value, path []string) error {
	name, _ := header.Text()
	switch {
	case len(path) == 0:
		return errors.New(annotation + " is not on a property that `properties` alone leads to")
	case len(name) > 128 || !headerToken.MatchString(name):
		return errors.New(annotation + " is not a valid header name")
	case !primitive(types):
		return errors.New(annotation + " is on a property that is not a string, an integer or a boolean")
	case slices.ContainsFunc(*b, func(other Binding) bool { return strings.EqualFold(other.Name, name) }):
		return errors.New("two properties have the same " + annotation)
	case len(*b) == maxBound:
		return errors.New("too many properties have " + annotation)
	}
	*b = append(*b, Binding{name, path})
	return nil
}

func primitive(types mcp.Value) bool {
	list := types.Items()
	if list == nil {
		list = []mcp.Value{types}
	}
	some := false
	for _, item := range list {
		switch name, _ := item.Text(); name {
		case "string", "integer", "boolean":
			some = true
		case "null":
		default:
			return false
		}
	}
	return some
}
