// Package mirror knows which parts of a request revision 2026-07-28 repeats in HTTP headers.
package mirror

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/mcp"
)

// The headers of Streamable HTTP.
const (
	Version   = "Mcp-Protocol-Version"
	SessionID = "Mcp-Session-Id"
	method    = "Mcp-Method"
	name      = "Mcp-Name"
	param     = "Mcp-Param-"
)

const encodedStart, encodedEnd = "=?base64?", "?="

// ErrNoIdentity means that a request lacks what its revision has every request say of its client.
var ErrNoIdentity = errors.New("its params._meta must have " + mcp.MetaVersion + " and " + mcp.MetaCapabilities)

// Identity is the `"_meta":{…}` with which a request of mcpguard's speaks for the client of this one.
func Identity(request *mcp.Message) string {
	var meta []string
	for _, key := range []string{mcp.MetaVersion, mcp.MetaCapabilities, mcp.MetaClient} {
		if value := request.Meta(key); value.Present() {
			meta = append(meta, `"`+key+`":`+string(value.Raw))
		}
	}
	return `"_meta":{` + strings.Join(meta, ",") + `}`
}

// Lookup returns the values of a request's header, as http.Header.Values does.
type Lookup func(header string) []string

// mirrored is a header, and the part of the body that it repeats.
type mirrored struct {
	header   string
	value    mcp.Value
	optional bool
}

func mirrors(message *mcp.Message, bindings []Binding) []mirrored {
	all := []mirrored{
		{header: Version, value: message.Meta(mcp.MetaVersion)}, {
			header: method, value: message.Envelope.Get("method"),
		},
	}
	switch message.Method {
	case mcp.MethodCallTool, "prompts/get":
		all = append(all, mirrored{header: name, value: message.Params.Get("name")})
	case "resources/read":
		all = append(all, mirrored{header: name, value: message.Params.Get("uri")})
	case "tasks/get", "tasks/update", "tasks/cancel": // an extension, so not demanded
		all = append(all, mirrored{name, message.Params.Get("taskId"), true})
	}
	var arguments mcp.Object
	if len(bindings) > 0 {
		arguments = message.Params.Get("arguments").Object()
	}
	for _, binding := range bindings {
		value := arguments.Get(binding.Path[0])
		for _, key := range binding.Path[1:] {
			value = value.Object().Get(key)
		}
		all = append(all, mirrored{header: param + binding.Name, value: value})
	}
	return all
}

// Derive sets the headers that repeat a message.
func Derive(message *mcp.Message, bindings []Binding, set func(header, value string)) {
	for _, m := range mirrors(message, bindings) {
		text, mirrored := headerText(m.value)
		if _, looksEncoded := cutEncoded(text); looksEncoded || !printable(text) || strings.TrimSpace(text) != text {
			text = encodedStart + base64.StdEncoding.EncodeToString([]byte(text)) + encodedEnd
		}
		if mirrored {
			set(m.header, text)
		}
	}
}

// Check fails if the headers say anything but what the body says. Whatever routes by a header must not
// be told one thing while the server does another.
func Check(headers Lookup, message *mcp.Message, bindings []Binding) error {
	if _, named := message.Meta(mcp.MetaVersion).Text(); !named ||
		message.Meta(mcp.MetaCapabilities).Object().Raw == nil {
		return ErrNoIdentity
	}
	for _, m := range mirrors(message, bindings) {
		want, wanted := headerText(m.value)
		switch got := headers(m.header); {
		case len(got) == 0 && (!wanted || m.optional):
		case len(got) == 0:
			return fmt.Errorf("the header %s is missing", m.header)
		case len(got) > 1 || !wanted || !m.matches(got[0], want):
			return fmt.Errorf("the header %s does not match the body", m.header)
		}
	}
	return nil
}

func (m mirrored) matches(got, want string) bool {
	if inner, encoded := cutEncoded(got); encoded && m.header != method && m.header != Version {
		decoded, err := base64.StdEncoding.Strict().DecodeString(inner)
		if err != nil {
			return false
		}
		got = string(decoded)
	} else if !printable(strings.ReplaceAll(got, "\t", " ")) {
		return false
	}
	// 42.0 is 42.
	return got == want || m.value.Raw[0] != '"' &&
		m.value.Key() != "" && (mcp.Value{Raw: []byte(got)}).Key() == m.value.Key()
}

func cutEncoded(value string) (inner string, encoded bool) {
	inner, starts := strings.CutPrefix(value, encodedStart)
	inner, ends := strings.CutSuffix(inner, encodedEnd)
	return inner, starts && ends
}

func printable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// headerText is a string, a boolean or a safe integer as a header has it. Nothing else is mirrored.
func headerText(value mcp.Value) (string, bool) {
	if text, isText := value.Text(); isText {
		return text, true
	}
	if raw := string(value.Raw); raw == "true" || raw == "false" {
		return raw, true
	}
	number, err := strconv.ParseFloat(string(value.Raw), 64)
	if err != nil || number != math.Trunc(number) || math.Abs(number) >= 1<<53 {
		return "", false
	}
	return strconv.FormatInt(int64(number), 10), true
}

const (
	annotation = "x-mcp-header"
	maxDepth   = 32 // each level reads its part of the schema again
	maxBound   = 64
)

var headerToken = textutil.LazyRegexp("^[-!#$%&'*+.^_`|~0-9A-Za-z]+$")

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
	case len(name) > 128 || !headerToken().MatchString(name):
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
