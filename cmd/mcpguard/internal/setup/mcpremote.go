package setup

import (
	"cmp"
	"encoding/json"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

var (
	mcpRemote    = textutil.LazyRegexp(`^mcp-remote(@[^/]*|\.cmd)?$`)
	ownReference = textutil.LazyRegexp(`\$\{(\w+)\}`)
)

// unwrapRemote returns the remote server that an mcp-remote entry stands for, so that mcpguard reaches
// it directly. It returns nil for any other entry, and for one with flags that we have no match for:
// that one is wrapped as the command that it is.
func unwrapRemote(entry *editors.Entry) *editors.Entry {
	words := append([]editors.Value{entry.Command}, entry.Args...)
	at := slices.IndexFunc(words, func(word editors.Value) bool { return mcpRemote().MatchString(path.Base(word.Raw())) })
	if at < 0 || at > 3 || at+1 == len(words) || !strings.HasPrefix(words[at+1].Raw(), "http") || entry.EnvFile != "" ||
		inContainer(entry) {
		return nil
	}
	remote := &editors.Entry{URL: words[at+1], Headers: map[string]editors.Value{}, Env: maps.Clone(entry.Env)}
	valued := map[string]editors.Value{}
	for rest := words[at+2:]; len(rest) > 0; rest = rest[1:] {
		_, notPort := strconv.ParseUint(rest[0].Raw(), 10, 16)
		switch flag := rest[0].Raw(); {
		case flag == "--header" && len(rest) > 1:
			rest = rest[1:]
			name, value := header(rest[0], entry.Env, remote.Env)
			if name == "" {
				return nil
			}
			remote.Headers[name] = value
		case slices.Contains(valuedFlags, flag) && len(rest) > 1:
			rest = rest[1:]
			valued[flag] = rest[0]
		case notPort == nil:
			valued["port"] = rest[0]
		case !slices.Contains([]string{"--allow-http", "--debug", "--silent", "--enable-proxy"}, flag):
			return nil
		}
	}
	remote.Transport = map[string]string{"sse-only": "sse", "http-only": "http"}[valued["--transport"].Raw()]
	if !readClient(valued, &remote.Client) {
		return nil
	}
	for key, value := range remote.Env { // what is left stays with the editor, so it may hold no secret
		if len(detect.InVariable(key, value.Blanked())) > 0 {
			return nil
		}
	}
	return remote
}

var valuedFlags = []string{
	"--transport", "--host", "--callback-path", "--static-oauth-client-info", "--static-oauth-client-metadata",
}

// readClient reports whether the flags say nothing of OAuth that c cannot hold. With a client they must name
// its port, which mcp-remote would otherwise work out from a hash.
func readClient(flags map[string]editors.Value, c *editors.Client) bool {
	var given struct {
		ID     string `json:"client_id"`
		Secret string `json:"client_secret"`
		Scope  string `json:"scope"`
	}
	for flag, value := range flags {
		text, literal := value.Literal()
		decoder := json.NewDecoder(strings.NewReader(text))
		decoder.DisallowUnknownFields()
		if !literal || strings.HasPrefix(flag, "--static") && decoder.Decode(&given) != nil {
			return false
		}
	}
	if given.Scope != "" {
		c.Scopes = strings.Fields(given.Scope)
	}
	if given.ID == "" {
		return given.Secret == ""
	}
	c.ID, c.Secret = editors.Value{{Text: given.ID}}, editors.Value{{Text: given.Secret}}
	host := cmp.Or(flags["--host"].Raw(), "localhost")
	c.Redirect = "http://" + net.JoinHostPort(host, flags["port"].Raw()) +
		cmp.Or(flags["--callback-path"].Raw(), "/oauth/callback")
	// An undo finds the secret by its text, so it must be written without escapes.
	return flags["port"] != nil && strings.Contains(flags["--static-oauth-client-info"].Raw(), given.Secret)
}

func inContainer(entry *editors.Entry) bool {
	return slices.ContainsFunc(entry.Args, func(arg editors.Value) bool { return arg.Raw() == "run" })
}

// header reads "Name: value", in which mcp-remote itself fills ${NAME} from its environment. The
// variables that it takes from env are deleted from unused.
func header(flag editors.Value, env, unused map[string]editors.Value) (name string, value editors.Value) {
	if len(flag) == 0 || flag[0].Placeholder {
		return "", nil
	}
	name, first, found := strings.Cut(flag[0].Text, ":")
	if !found {
		return "", nil
	}
	for _, piece := range append(editors.Value{{Text: strings.TrimLeft(first, " ")}}, flag[1:]...) {
		// To some editors ${NAME} looks like their own, and they pass it on only because they have no NAME.
		if piece.Placeholder && env[strings.TrimSuffix(strings.TrimPrefix(piece.Text, "${"), "}")] == nil {
			value = append(value, piece)
			continue
		}
		from := 0
		for _, match := range ownReference().FindAllStringSubmatchIndex(piece.Text, -1) {
			variable := piece.Text[match[2]:match[3]]
			if env[variable] == nil {
				return "", nil
			}
			value = append(append(value, editors.Piece{Text: piece.Text[from:match[0]]}), env[variable]...)
			delete(unused, variable)
			from = match[1]
		}
		value = append(value, editors.Piece{Text: piece.Text[from:]})
	}
	return strings.TrimSpace(name), value
}
