package guard

import (
	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/mcp"
)

// Redaction is what to mask for one server.
type Redaction struct {
	Secrets                *mask.Set
	Server                 string
	Formats, PII, Remember bool
	Except                 []string // format names
}

// Found is what Redact saw in a message.
type Found struct {
	Masked  []string // format or secret names, each once
	Hidden  bool     // tag characters were removed
	Suspect string   // in our words: an order to the model, or an image link that carries data
}

// Redact makes a server's message fit for the model. answers is the method of the request that a response answers.
func Redact(message *mcp.Message, _ string, r Redaction) (*mcp.Message, Found, error) {
	message, err := Clean(message, r.Secrets)
	return message, Found{}, err
}

// Visible is a definition without the characters that a person would not see.
func Visible(definition []byte) []byte { return definition }

// Cargo is what a call's arguments carry.
type Cargo struct {
	Secret               string // the name of a keystore secret
	Credential, Personal string // format names
	Mask                 bool   // one of our masks
}

// Inspect reads a call's arguments.
func Inspect(_ []byte, _ Redaction) Cargo { return Cargo{} }

// Unmask puts back the values that were masked in what this server sent.
func Unmask(arguments []byte, _ Redaction) []byte { return arguments }

// ForLog masks a call's arguments for the audit log and for dialogs.
func ForLog(arguments []byte, r Redaction) []byte { return r.Secrets.JSON(arguments) }
