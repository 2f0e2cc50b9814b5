package guard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/wire/mirror"
	"github.com/mcpguard/mcpguard/internal/wire/refusal"
	"github.com/mcpguard/mcpguard/mcp"
)

// spelling refuses a call or a listing that a server could read differently from the other guards.
func spelling(message *mcp.Message, _ Facts) Verdict {
	if err := misspelled(message); err != nil {
		return refuse(refusal.Unreadable(err))
	}
	return allow
}

func misspelled(message *mcp.Message) error {
	switch message.Method {
	case mcp.MethodCallTool:
		if message.Kind != mcp.Request {
			return errors.New("a tools/call needs an id")
		}
		if _, isText := message.Params.Get("name").Text(); !isText {
			return errors.New("a tools/call needs the tool's name in params.name")
		}
		return message.Params.Unambiguous("name", "arguments", "_meta", "requestState", "inputResponses")
	case mcp.MethodGetPrompt:
		return message.Params.Unambiguous("name", "arguments", "inputResponses")
	case mcp.MethodReadResource, mcp.MethodSubscribe:
		return message.Params.Unambiguous("uri", "inputResponses")
	case mcp.MethodListPrompts, mcp.MethodInitialize, mcp.MethodDiscover:
		return nil
	case mcp.MethodListTools:
		return message.Params.Unambiguous("cursor")
	}
	for _, guarded := range []string{
		mcp.MethodCallTool, mcp.MethodListTools, mcp.MethodGetPrompt, mcp.MethodListPrompts, mcp.MethodInitialize,
		mcp.MethodDiscover,
		mcp.MethodReadResource, mcp.MethodSubscribe,
	} {
		if mcp.Resembles(message.Method, guarded) {
			return fmt.Errorf("its method is another spelling of %s", guarded)
		}
	}
	return message.Params.Unambiguous("inputResponses") // a task takes them too
}

// mirrored refuses a request whose HTTP headers disagree with its body.
func mirrored(message *mcp.Message, facts Facts) Verdict {
	if facts.Headers == nil {
		return allow
	}
	var bindings []mirror.Binding
	if tool, isCall := Tool(message); isCall {
		bindings = facts.Listing.Bindings(tool)
	}
	switch err := mirror.Check(facts.Headers, cmp.Or(facts.Sent, message), bindings); {
	case errors.Is(err, mirror.ErrNoIdentity):
		return refuse(refusal.Invalid(mcp.CodeInvalidParams, err))
	case err != nil:
		return refuse(refusal.Invalid(mcp.CodeHeaderMismatch, err))
	}
	return allow
}

// Shown is the one decision that keeps a tool out of a list and refuses its call.
func Shown(name string, facts Facts) Verdict {
	switch {
	case slices.Contains(facts.Revoked, name):
		return refuse(refusal.NotSent(refusal.Final{Text: "the user has revoked the tool " + quoted(name)}))
	case !facts.Guards.Shows(name):
		return unlisted(name, notListed, "")
	case facts.Writes:
		return unlisted(name, "may change something, and the user has made this server read-only", "")
	case facts.Withheld != "":
		return changed("tool", name, facts.Withheld)
	}
	return allow
}

func shown(message *mcp.Message, facts Facts) Verdict {
	name, isCall := Tool(message)
	_, fetches := mcp.Fetches[message.Method]
	switch {
	case isCall && facts.Inspect:
		return unlisted(name, "cannot be called by a session that only inspects", "")
	case isCall:
		return Shown(name, facts)
	case fetches && facts.Withheld != "":
		name, _ = message.Params.Get("name").Text()
		return changed("prompt", name, facts.Withheld)
	case fetches:
		return Fetched(message.Method, facts)
	case message.Serves() != "" && !strings.HasSuffix(message.Method, "/list"): // a list is emptied instead
		return Fetched(message.Serves(), facts)
	}
	return allow
}

// Fetched is Shown for one of mcp.Fetches.
func Fetched(method string, facts Facts) Verdict {
	switch {
	case slices.Contains(facts.Revoked, method):
		return refuse(refusal.NotSent(refusal.Final{Text: "the user has revoked " + method + " on this server"}))
	case !facts.Guards.Shows(method):
		return refuse(refusal.Refusal{Reason: refusal.Unlisted, Code: mcp.CodeInvalidParams,
			Text: "the user's `allow` or `hide` leaves out " +
				method + " on this server. The request did not run, and repeating it will not help."})
	}
	return allow
}

func changed(kind, name, why string) Verdict {
	return refuse(refusal.Refusal{Reason: refusal.Changed, Code: mcp.CodeInvalidParams, Text: fmt.Sprintf(
		"the %s %s is withheld: %s. The request did not run, and repeating it will not help until the user has "+
			"looked at the change with `mcpguard review`.", kind, quoted(name), why)})
}

const notListed = "is not in the tool list that this session was given"

// listed is the gate: a call passes only if its exact name is in the session's last tool list.
func listed(message *mcp.Message, facts Facts) Verdict {
	name, isCall := Tool(message)
	list := facts.Listing
	switch {
	case !isCall:
		return allow
	case facts.Guards.List == "strict" && !list.Given():
		return unlisted(name, "cannot be called before this session has asked for tools/list",
			"List the tools, then call one of them.")
	case !list.Known():
		return Verdict{Action: ListFirst}
	case list.Has(name) && facts.Dropped:
		return unlisted(name, "was listed earlier, but has been withdrawn: the server was restarted, and lists it "+
			"no more", "List the tools again.")
	case list.Has(name):
		return allow
	case facts.Dry:
		return unlisted(name, notListed, "")
	}
	what := notListed
	if list.Withdrawn[name] {
		what = "was listed earlier, but has been withdrawn from this session's tool list"
	}
	advice := "That list is empty."
	offered := slices.DeleteFunc(slices.Collect(maps.Keys(list.names)), func(other string) bool {
		return !facts.Guards.Shows(other) || slices.Contains(facts.Revoked, other)
	})
	if near := textutil.Nearest(name, offered, 3); len(near) > 0 {
		for i := range near {
			near[i] = quoted(near[i])
		}
		advice = "Nearest listed tools: " + strings.Join(near, ", ") + "."
	}
	return unlisted(name, what,
		advice+" If the server has added the tool since, the user can reconnect the server to list again.")
}

func unlisted(name, what, advice string) Verdict {
	return refuse(refusal.Refusal{Reason: refusal.Unlisted, Code: mcp.CodeInvalidParams,
		Text: strings.TrimSpace(fmt.Sprintf("the tool %s %s. The call did not run, and repeating it will not help. %s",
			quoted(name), what, advice))})
}

func quoted(name string) string {
	return `"` + strings.ReplaceAll(textutil.Line(name, 128), `"`, `\"`) + `"`
}

// ruled applies the user's argument rules, and `ask`.
func ruled(message *mcp.Message, facts Facts) Verdict {
	name, called := message.Called()
	switch result := facts.Ruling; {
	case !called:
		return allow
	case !facts.Checked: // neither its pin nor its schema is known for this process
		return Verdict{Action: ListFirst}
	case facts.Unruled:
		return Verdict{Action: ResolveFirst}
	case result.Own:
		return refuse(refusal.Refusal{Reason: refusal.Rule, Text: result.Text + " is in mcpguard's home, which holds " +
			"the user's secrets and rules and is closed to agents. The call did not run. Do not look for another " +
			"way: `mcpguard status` and `mcpguard log` show what is in force, and the user can change it."})
	case result.Failed && !result.Ask:
		return refuse(refusal.Refusal{Reason: refusal.Rule,
			Text: fmt.Sprintf("the call to %s breaks a rule that the user has set: %s. "+
				"It did not run, and the same call will be refused again. Keep within the rule, or tell the user, who "+
				"can change it.", quoted(name), result.Text)})
	case result.Failed:
		return Verdict{Action: Ask, Why: result.Text}
	case facts.Guards.Asks(name):
		return Verdict{Action: Ask, Why: "the config has `ask` for this tool"}
	case facts.Final:
		return Verdict{Action: Ask, Why: "the preset is careful, and this tool may do what cannot be undone"}
	}
	return allow
}

// Written is the part of a request that a model writes.
func Written(message *mcp.Message) mcp.Value {
	switch message.Method {
	case mcp.MethodCallTool, mcp.MethodGetPrompt:
		return message.Params.Get("arguments")
	case mcp.MethodReadResource, mcp.MethodSubscribe:
		return message.Params.Get("uri")
	}
	return mcp.Value{}
}

// Searched is the JSON of all that a client's message can carry off: what is written, and the answers
// to a server's questions in either protocol form. It is nil if there is neither.
func Searched(message *mcp.Message) []byte {
	written, answers := Written(message), message.Params.Get("inputResponses")
	switch {
	case message.Kind == mcp.Response:
		return message.Raw
	case !answers.Present():
		return written.Raw
	case !written.Present():
		return answers.Raw
	}
	return fmt.Appendf(nil, "[%s,%s]", written.Raw, answers.Raw)
}

// carried keeps secrets from leaving, and masks from being written over the values that they stand for.
func carried(_ *mcp.Message, facts Facts) Verdict {
	const final = "The request did not run, and the same one will be refused again. "
	cargo := facts.Cargo
	format := cmp.Or(cargo.Credential, cargo.Personal)
	what := map[bool]string{true: "a credential", false: "personal data"}[cargo.Credential != ""]
	switch {
	case cargo.Flooded:
		return refuse(refusal.Unreadable(errFlooded))
	case cargo.Secret != "":
		return refuse(refusal.Refusal{Reason: refusal.Secret,
			Text: fmt.Sprintf("the request holds the user's secret %s, which a server "+
				"gets only from mcpguard. "+final+"Leave the secret out.", quoted(cargo.Secret))})
	case format != "" && facts.Outbound:
		return refuse(refusal.Refusal{Reason: refusal.Secret,
			Text: fmt.Sprintf("the request holds %s (%s), and this tool sends data to others. "+
				final+"Leave it out, or tell the user, who can allow it with `redact_except`.", what, format)})
	case cargo.Mask:
		return refuse(refusal.Refusal{Reason: refusal.Placeholder,
			Text: "the request holds a mask that mcpguard put in place of a real value, " +
				"which would be overwritten. " + final + "Edit around the masked value: change only the lines that " +
				"you must, and leave the mask out of what you send. " +
				"If the value itself must move, ask the user to do it."})
	case format != "":
		return Verdict{Action: Allow, Notes: []Note{{"carried", what + ": " + format}}}
	}
	return allow
}

// flowed watches the way out, once an agent has read both what is private and what a stranger wrote.
func flowed(message *mcp.Message, facts Facts) Verdict {
	name, isCall := Tool(message)
	if !isCall || !facts.Outbound || facts.Exposure == "" {
		return allow
	}
	why := "this tool sends data out, and the agent has read " + facts.Exposure
	noted := []Note{{EventFlow, why}}
	switch facts.Guards.Flow {
	case "deny":
		return refuse(refusal.Refusal{Reason: refusal.Flow,
			Text: fmt.Sprintf("the call to %s was refused, because %s. It did not run, and "+
				"will be refused again. Tell the user what you meant to send; they can send it, or lift this with "+
				"`mcpguard flow clear`.", quoted(name), why)})
	case "ask":
		return Verdict{Action: Ask, Why: why, Notes: noted}
	}
	return Verdict{Action: Allow, Notes: noted}
}

// EventFlow notes a call that could carry private data out on a stranger's word.
const EventFlow = "flow"

// budgeted stops a loop, and calls beyond the user's rate.
func budgeted(_ *mcp.Message, facts Facts) Verdict {
	switch {
	case facts.Stuck != Stuck{}:
		how := map[bool]string{true: "failed in the same way", false: "had the same answer"}[facts.Stuck.Failing]
		return refuse(refusal.Refusal{Reason: refusal.Loop, Retryable: true,
			Text: fmt.Sprintf("this very call has %s %d times within a minute, "+
				"so it did not run. Change the arguments or the approach, or ask the user. The same call can be tried "+
				"again in %s.",
				how, facts.Stuck.Times, seconds(facts.Stuck.Wait))})
	case facts.RateWait > 0:
		return refuse(OverRate(facts.Guards.Rate, facts.RateWait))
	}
	return allow
}

// OverRate refuses a call for which the rate has no room.
func OverRate(rate settings.Rate, wait time.Duration) refusal.Refusal {
	return refusal.Refusal{Reason: refusal.Rate, Retryable: true,
		Text: fmt.Sprintf("the user allows this server %d calls in %s, and they are "+
			"used up. The call did not run. Try again in %s, or tell the user, who can raise its `rate`.", rate.Calls,
			seconds(rate.Per), seconds(wait))}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%d s", (d+time.Second-1)/time.Second) }
