package review

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
)

// Label says what a hint points at.
func (h Hint) Label() string { return hintLabels[h.Kind] }

// Words says what the state means to the user.
func (s State) Words() string { return stateWords[s] }

// Argument is one argument of a call, with its value as JSON.
type Argument struct{ Name, Value string }

// Arguments decodes a call's arguments and writes them again, so that no word hides behind \u escapes.
// What is not an object is one argument without a name.
func Arguments(raw []byte) (list []Argument) {
	value := decode(raw)
	object, isObject := value.(map[string]any)
	if !isObject && value != nil && len(raw) > 0 {
		return []Argument{{"", encode(value)}}
	}
	for _, key := range sortedKeys(object) {
		list = append(list, Argument{join("", key), encode(object[key])})
	}
	return list
}

// ApproveShown approves the items with these digests and no others, or nothing if one is no longer there.
// It is for a page, which knows what it showed; what the terminal showed stays as it is remembered.
func ApproveShown(ctx context.Context, h home.Dir, server string, digests []string) error {
	report, err := Gather(ctx, h, server)
	if err != nil {
		return err
	}
	if len(report.Problems) > 0 {
		return errors.New(strings.Join(report.Problems, "; "))
	}
	shown := setOf(digests)
	var changes, looked []string
	take := func(list *[]string, digest string) {
		if shown[digest] {
			*list = append(*list, digest)
			delete(shown, digest)
		}
	}
	for _, s := range report.Servers {
		for _, change := range s.Changes {
			take(&changes, change.Digest)
		}
		for _, arrival := range s.Arrivals {
			take(&looked, arrival.Digest)
		}
		for _, d := range s.Drift {
			take(&looked, d.Digest)
		}
	}
	if server == "" || len(digests) == 0 || len(shown) > 0 {
		return fmt.Errorf("nothing was approved: what %q offers is no longer what was shown; read it again", server)
	}
	if len(changes) > 0 {
		if _, _, err := control.Ask(ctx, h, control.Request{Op: control.OpApprovePins, Name: server, Digests: changes}); err != nil {
			return err
		}
	}
	return remember(ctx, h, func(m memory) { m.Looked[server] = append(m.Looked[server], looked...) })
}
