package session

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/daemon/internal/guard"
	"github.com/mcpguard/mcpguard/internal/config"
	"github.com/mcpguard/mcpguard/internal/glob"
	"github.com/mcpguard/mcpguard/mcp"
)

// inspected is what a request was last searched under. While that holds, it is not searched again.
type inspected struct {
	server   *config.Server
	outbound bool
	secrets  bool // the server's own had been read
}

// inspect puts back the values that unmask allows, and finds what the request then carries.
func (s *Session) inspect(r *request, server *config.Server) error {
	now := inspected{server, r.labels.Outbound, s.process != nil && s.process.conn != nil}
	if r.inspected == now {
		return nil
	}
	redaction := s.redaction(server, r.tool)
	message, err := guard.RealURI(r.sent, redaction)
	if err != nil {
		return err
	}
	if written := guard.Written(message); server.Unmask && r.isCall() && !now.outbound && written.Present() {
		if message, err = withValue(message, written, guard.Unmask(written.Raw, redaction)); err != nil {
			return err
		}
	}
	if searched := guard.Searched(message); searched != nil {
		r.cargo = guard.Inspect(searched, redaction)
	}
	r.message, r.inspected = message, now
	return nil
}

// redaction is what is masked for a tool. A server that the config has lost gets the defaults.
func (s *Session) redaction(server *config.Server, tool string) guard.Redaction {
	guards := &s.host.Config().Defaults
	if server != nil {
		guards = &server.Guards
	}
	r := guard.Redaction{
		Secrets: s.host.Secrets, Server: s.origin.Server, Remember: guards.Unmask,
		Formats: slices.Contains(guards.Redact, "secrets"), PII: slices.Contains(guards.Redact, "pii"),
	}
	for _, except := range guards.RedactExcept {
		if format, isFormat := strings.CutPrefix(except, "format:"); isFormat {
			r.Except = append(r.Except, format)
		} else if tool != "" && glob.Match(except, tool) {
			r.Formats, r.PII = false, false
		}
	}
	return r
}

// forLog masks JSON that is to be stored or shown. No exception for a tool or a format counts there.
func (s *Session) forLog(value []byte) []byte {
	if len(value) == 0 {
		return nil
	}
	r := s.redaction(s.host.Config().Servers[s.origin.Server], "")
	r.Formats, r.Except = true, nil
	return guard.ForLog(value, r)
}

// discreet masks a text of ours about a request, which may quote a value that was unmasked.
func (s *Session) discreet(r *request, text string) string {
	if r.sent != nil && r.message != r.sent {
		text = s.textForLog(text)
	}
	return s.host.Secrets.Text(text)
}

func (s *Session) textForLog(text string) string {
	quoted, _ := json.Marshal(text)
	text, _ = mcp.Value{Raw: s.forLog(quoted)}.Text()
	return text
}
