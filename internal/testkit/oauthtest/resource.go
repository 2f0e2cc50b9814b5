package oauthtest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
)

const resourceMetadataPath = "/.well-known/oauth-protected-resource/mcp"

func (s *Server) resourceMetadata(w http.ResponseWriter, _ Request) {
	doc := map[string]any{"resource": s.URL, "authorization_servers": []string{s.IssuerURL}}
	if s.options.Scopes != nil {
		doc["scopes_supported"] = s.options.Scopes
	}
	if s.options.EditResource != nil {
		s.options.EditResource(doc)
	}
	reply(w, http.StatusOK, doc)
}

// mcp is a 2025-11-25 Streamable HTTP server with no sessions. Its tools are whoami and those of
// ToolScopes; each answers "subject=S actor=A scopes=X Y".
func (s *Server) mcp(w http.ResponseWriter, r Request) {
	var message struct {
		ID     json.RawMessage
		Method string
		Params struct{ Name string }
	}
	malformed := json.Unmarshal([]byte(r.Body), &message) != nil
	needed := s.options.Scopes
	if message.Method == "tools/call" {
		needed = slices.Concat(needed, s.options.ToolScopes[message.Params.Name])
	}
	tools := append([]string{"whoami"}, slices.Sorted(maps.Keys(s.options.ToolScopes))...)
	answer := func(key string, value map[string]any) {
		reply(w, http.StatusOK, map[string]any{"jsonrpc": "2.0", "id": message.ID, key: value})
	}
	switch g, live := s.live(r.Bearer); {
	case !live:
		s.challenge(w, http.StatusUnauthorized, "invalid_token", s.options.Scopes)
	case !covers(g.Scopes, needed):
		s.challenge(w, http.StatusForbidden, "insufficient_scope", slices.DeleteFunc(slices.Clone(needed),
			func(scope string) bool { return slices.Contains(g.Scopes, scope) }))
	case r.Method != http.MethodPost:
		w.WriteHeader(http.StatusMethodNotAllowed)
	case malformed:
		w.WriteHeader(http.StatusBadRequest)
	case message.ID == nil || message.Method == "":
		w.WriteHeader(http.StatusAccepted)
	case s.options.Answer != nil:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(s.options.Answer([]byte(r.Body)))
	case message.Method == "initialize":
		answer("result", map[string]any{
			"protocolVersion": "2025-11-25",
			"capabilities":    map[string]any{"tools": struct{}{}},
			"serverInfo":      map[string]string{"name": "oauthtest", "version": "1"},
		})
	case message.Method == "ping":
		answer("result", map[string]any{})
	case message.Method == "tools/list":
		var list []map[string]any
		for _, name := range tools {
			list = append(list, map[string]any{
				"name": name, "description": "Says who is calling.", "inputSchema": map[string]string{"type": "object"},
			})
		}
		answer("result", map[string]any{"tools": list})
	case message.Method == "tools/call" && slices.Contains(tools, message.Params.Name):
		text := fmt.Sprintf("subject=%s actor=%s scopes=%s", g.Subject, g.Actor, strings.Join(g.Scopes, " "))
		answer("result", map[string]any{"content": []map[string]string{{"type": "text", "text": text}}})
	default:
		answer("error", map[string]any{"code": -32601, "message": "no such method or tool"})
	}
}

func (s *Server) challenge(w http.ResponseWriter, status int, code string, scopes []string) {
	header := fmt.Sprintf("Bearer error=%q, resource_metadata=%q", code, s.resource.URL+resourceMetadataPath)
	if len(scopes) > 0 {
		header += fmt.Sprintf(", scope=%q", strings.Join(scopes, " "))
	}
	w.Header().Set("WWW-Authenticate", header)
	refuse(w, status, code)
}

// stream is nil for a request that opens none. Its handler runs outside the lock.
func (s *Server) stream(r Request) http.HandlerFunc {
	closed := s.options.StreamClosed
	g, live := s.live(r.Bearer)
	if closed == nil || !live || r.Kind != MCP || r.Method != http.MethodGet {
		return nil
	}
	return func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		closed(g)
	}
}
