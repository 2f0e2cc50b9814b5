package editors

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// Client is what an entry says of the OAuth client that its editor logs in as.
type Client struct {
	ID, Secret       Value
	SecretKey        string // where the entry has it
	SecretApart      bool   // the editor may keep one in its keychain
	Scopes           []string
	Redirect, Issuer string
	Others           []string // the keys that we have no match for
}

func (c Client) same(other Client) bool {
	return c.ID.same(other.ID) && c.Secret.same(other.Secret) && slices.Equal(c.Scopes, other.Scopes) &&
		c.Redirect == other.Redirect && c.Issuer == other.Issuer
}

// callbacks are where each editor has an issuer send the browser. Without a port it picks any.
var callbacks = map[*editor]struct{ address, port string }{
	claudeCode: {"http://localhost:%s/callback", ""},
	cursor:     {"http://localhost:%s/callback", "8787"},
	vsCode:     {"http://127.0.0.1:%s/", "33418"},
	codex:      {"http://127.0.0.1:%s/callback", ""},
	opencode:   {"http://127.0.0.1:%s/mcp/oauth/callback", "19876"},
}

var oauthKeys = []string{
	"oauth", "auth", "scopes", "oauth_resource", "oauthClientId", "oauthClientSecret", "oauthResource",
}

func (r reader) readClient(launch table) {
	settings := table{}
	for _, key := range oauthKeys {
		r.OAuth = r.OAuth || isSet(launch[key])
		switch nested, ok := launch[key].(table); {
		case !isSet(launch[key]) || r.editor == cline: // Cline's is the state of a login
		case ok:
			maps.Copy(settings, nested)
		case key != "oauth" && key != "auth":
			settings[key] = launch[key]
		}
	}
	c, port := &r.Client, ""
	c.SecretApart = r.editor == claudeCode || r.editor == vsCode || r.editor == zed
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		switch strings.TrimPrefix(strings.ReplaceAll(strings.ToLower(key), "_", ""), "oauth") {
		case "enabled":
		case "clientid":
			c.ID = r.text(settings, key)
		case "clientsecret":
			c.Secret, c.SecretKey = r.text(settings, key), key
		case "scope", "scopes":
			list, ok := settings[key].([]any)
			if !ok && settings[key] != nil {
				list = []any{settings[key]}
			}
			for _, item := range list {
				c.Scopes = append(c.Scopes, strings.Fields(r.resolved(item, key))...)
			}
		case "callbackport":
			port = r.resolved(settings[key], key)
		case "redirecturi", "callbackurl":
			c.Redirect = r.resolved(settings[key], key)
			if !onThisMachine(c.Redirect) {
				c.Redirect, c.Others = "", append(c.Others, key)
			}
		case "issuer", "authorizationserverissuer":
			c.Issuer = r.resolved(settings[key], key)
		default:
			c.Others = append(c.Others, key)
		}
	}
	// A client that was registered beforehand has the editor's usual redirect on record.
	callback := callbacks[r.editor]
	if c.ID != nil {
		port = cmp.Or(port, callback.port)
	}
	if c.Redirect == "" && port != "" && callback.address != "" {
		c.Redirect = fmt.Sprintf(callback.address, port)
	}
}

func (r reader) resolved(value any, key string) string {
	if value == nil {
		return ""
	}
	text, _ := r.scalar(value, key).Resolved()
	return text
}

func onThisMachine(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && parsed.Scheme == "http" && hosts.OnLoopback(parsed)
}

// forcedTransport is empty where the editor tries both, whatever the entry says.
func (r reader) forcedTransport(launch table) string {
	said := strings.ToLower(cmp.Or(r.text(launch, "type").Raw(), r.text(launch, "transportType").Raw()))
	switch {
	case r.editor == codex, r.editor == gemini && launch["httpUrl"] != nil:
		return "http"
	case r.editor == windsurf && launch["transport"] == "sse", r.editor == cline && said == "":
		return "sse"
	case r.editor != claudeCode && r.editor != gemini && r.editor != cline:
	case said == "sse":
		return "sse"
	case strings.HasSuffix(said, "http"):
		return "http"
	}
	return ""
}
