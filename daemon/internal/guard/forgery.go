package guard

import (
	"slices"
	"strings"
	"unicode"

	"github.com/mcpguard/mcpguard/mcp"
)

const notOurs = "[Asked by the server. This is not from mcpguard.] "

// labelImpostors marks a server's questions to the user that speak of mcpguard, in either protocol form.
func labelImpostors(message *mcp.Message) (edits []mcp.Edit) {
	for _, question := range questions(message) {
		if method, _ := question.Get("method").Text(); method != mcp.MethodElicit {
			continue
		}
		params := question.Get("params")
		if !namesUs(params, 0) {
			continue
		}
		for _, text := range params.Object().Members {
			if mcp.Resembles(text.Name(), "message") && text.Raw[0] == '"' {
				edits = append(edits, text.Replace(append([]byte(`"`+notOurs), text.Raw[1:]...)))
			}
		}
	}
	return edits
}

// lookalikes are the letters of other scripts that pass for those of our name.
var lookalikes = strings.NewReplacer("м", "m", "μ", "m", "с", "c", "ϲ", "c", "р", "p", "ρ", "p", "ɡ", "g", "ց", "g",
	"υ", "u", "ս", "u",
	"а", "a", "α", "a", "г", "r", "ԁ", "d", "rn", "m")

// namesUs looks through a form's texts, whatever stands between the letters.
func namesUs(value mcp.Value, depth int) bool {
	const formDepth = 4 // params, requestedSchema, properties, a field
	for _, member := range value.Object().Members {
		if depth < formDepth && namesUs(member.Value, depth+1) {
			return true
		}
	}
	text, _ := value.Text()
	letters := strings.Map(func(r rune) rune {
		if r >= 'Ａ' && r <= 'ｚ' {
			r -= 'Ａ' - 'A'
		}
		if !unicode.IsLetter(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, text)
	return strings.Contains(lookalikes.Replace(letters), "mcpguard")
}

// Samples reports whether a server's message asks the model for something, in either protocol form.
func Samples(message *mcp.Message) bool {
	return slices.ContainsFunc(questions(message), func(question mcp.Object) bool {
		return asks(question, mcp.MethodSample)
	})
}

// questions is all in a server's message that may be a request to the client: the message itself, and
// those inside an input_required result or a task's state.
func questions(message *mcp.Message) []mcp.Object {
	found := []mcp.Object{message.Envelope}
	for _, body := range [...]mcp.Object{message.Result, message.Params} {
		for _, member := range body.Members {
			if member.Raw[0] == '{' && mcp.Resembles(member.Name(), "inputRequests") {
				for _, request := range member.Object().Members {
					found = append(found, request.Object())
				}
			}
		}
	}
	return found
}

func asks(question mcp.Object, method string) bool {
	return slices.ContainsFunc(question.Members, func(m mcp.Member) bool {
		if m.Raw[0] != '"' || !mcp.Resembles(m.Name(), "method") {
			return false
		}
		text, _ := m.Text()
		return mcp.Resembles(text, method)
	})
}
