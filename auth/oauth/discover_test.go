package oauth

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

const (
	atResource = "https://s.test/.well-known/oauth-protected-resource"
	atIssuer   = "https://i.test/.well-known/oauth-authorization-server"
)

// web answers from memory. A page is a status, a redirect, an error, raw bytes or a document.
type web struct {
	pages    map[string]any
	asked    []string
	referers string
}

type (
	doc      = map[string]any
	redirect string
)

func (w *web) RoundTrip(r *http.Request) (*http.Response, error) {
	w.asked, w.referers = append(w.asked, r.URL.String()), w.referers+r.Referer()
	answer := httptest.NewRecorder()
	switch page := w.pages[r.URL.String()].(type) {
	case nil:
		answer.WriteHeader(http.StatusNotFound)
	case int:
		answer.WriteHeader(page)
	case redirect:
		answer.Header().Set("Location", string(page))
		answer.WriteHeader(http.StatusFound)
	case error:
		return nil, page
	case string:
		fmt.Fprint(answer, page)
	default:
		_ = json.NewEncoder(answer).Encode(page)
	}
	return answer.Result(), nil
}

func (w *web) discover(t *testing.T, server, named string) (*Issuer, error) {
	return Discover(t.Context(), &http.Client{Transport: w}, server, Challenge{ResourceMetadata: named}, Trust{})
}

func resourceDoc(resource, issuer string) doc {
	return doc{"resource": resource, "authorization_servers": []string{issuer}, "scopes_supported": []string{"read"}}
}

func issuerDoc(id string, changes ...any) doc {
	d := doc{"issuer": id, "authorization_endpoint": "https://i.test/a", "token_endpoint": "https://i.test/t", "code_challenge_methods_supported": []string{"S256"}} //nolint:gosec // an endpoint, not a credential
	for pair := range slices.Chunk(changes, 2) {
		d[pair[0].(string)] = pair[1]
	}
	return d
}

func TestDiscoverAsksInOrder(t *testing.T) {
	order := []string{
		"https://s.test/named", atResource + "/mcp", atResource,
		atIssuer + "/one", "https://i.test/.well-known/openid-configuration/one", "https://i.test/one/.well-known/openid-configuration",
	}
	w := &web{pages: doc{
		order[1]: "<html>",
		order[2]: resourceDoc("https://s.test", "https://i.test/one"),
		order[3]: http.StatusForbidden,
		order[5]: issuerDoc("https://i.test/one", "resource", "https://other.test", "resource_scopes", []string{"admin"}, "scopes_supported", []string{"offline_access"}),
	}}
	got, err := w.discover(t, "https://S.test:443/mcp?key=1", order[0])
	want := &Issuer{ID: "https://i.test/one", AuthorizationEndpoint: "https://i.test/a", TokenEndpoint: "https://i.test/t", OfflineAccess: true, Resource: "https://s.test", ResourceScopes: []string{"read"}} //nolint:gosec // an endpoint, not a credential
	if !reflect.DeepEqual(got, want) || !slices.Equal(w.asked, order) {
		t.Errorf("got %+v, %v after asking %q", got, err, w.asked)
	}
}

func TestDiscoverRefuses(t *testing.T) {
	key := rand.Text()
	server, place := "https://s.test/"+key+"/mcp", atResource+"/"+key+"/mcp"
	for name, c := range map[string]struct {
		at   string
		page any
		want string // empty for an allowed twin
	}{
		"nothing":             {"", nil, ""},
		"a parent resource":   {place, resourceDoc("https://s.test/"+key+"/", "https://i.test"), ""},
		"an echoed query":     {place, resourceDoc(server+"?q="+key, "https://i.test"), ""},
		"another host":        {place, resourceDoc("https://s.test.evil.test/"+key+"/mcp", "https://i.test"), "another resource"},
		"another port":        {place, resourceDoc("https://s.test:8443", "https://i.test"), "another resource"},
		"half a segment":      {place, resourceDoc("https://s.test/"+key+"/m", "https://i.test"), "another resource"},
		"no resource":         {place, resourceDoc("", "https://i.test"), "another resource"},
		"no issuer":           {place, doc{"resource": server}, "names no issuer"},
		"a plain issuer":      {place, resourceDoc(server, "http://i.test/"+key), "not a plain https"},
		"an outage":           {place, http.StatusBadGateway, "try again"},
		"a rate limit":        {place, http.StatusTooManyRequests, "try again"},
		"no network":          {place, errors.New("lost " + server), "cannot reach s.test"},
		"a loop":              {place, redirect(place), "too often"},
		"a bad redirect":      {place, redirect("https://s.test/" + key + "/%zz"), "cannot reach"},
		"a plain redirect":    {place, redirect("http://s.test/moved"), "not https"},
		"a redirect":          {place, redirect("https://i.test/moved"), ""},
		"a huge document":     {place, strings.Repeat(" ", limits.IssuerBytes+1), "more than"},
		"no issuer metadata":  {atIssuer, nil, "no OAuth metadata"},
		"an impostor":         {atIssuer, issuerDoc("https://honest.test"), "another issuer"},
		"a slash":             {atIssuer, issuerDoc("https://i.test/"), ""},
		"no PKCE":             {atIssuer, issuerDoc("https://i.test", "code_challenge_methods_supported", nil), "S256"},
		"plain PKCE":          {atIssuer, issuerDoc("https://i.test", "code_challenge_methods_supported", []string{"plain"}), "S256"},
		"a script":            {atIssuer, issuerDoc("https://i.test", "authorization_endpoint", "javascript://i.test/%0aalert(1)"), "authorization endpoint"},
		"a browser sent home": {atIssuer, issuerDoc("https://i.test", "authorization_endpoint", "http://localhost:1/a"), "authorization endpoint"},
		"a disguised host":    {atIssuer, issuerDoc("https://i.test", "authorization_endpoint", "https://i.test@evil.test"), "authorization endpoint"},
		"hidden text":         {atIssuer, issuerDoc("https://i.test", "authorization_endpoint", "https://i.test/\u202e"), "authorization endpoint"},
		"plain tokens":        {atIssuer, issuerDoc("https://i.test", "token_endpoint", "http://i.test/t"), "token endpoint"},
		"plain registration":  {atIssuer, issuerDoc("https://i.test", "registration_endpoint", "http://i.test/r"), "registration endpoint"},
		"plain revocation":    {atIssuer, issuerDoc("https://i.test", "revocation_endpoint", "http://i.test/r"), "revocation endpoint"},
	} {
		good := resourceDoc(server, "https://i.test")
		w := &web{pages: doc{place: good, "https://i.test/moved": good, "http://s.test/moved": good, atIssuer: issuerDoc("https://i.test")}}
		w.pages[c.at] = c.page
		issuer, err := w.discover(t, server+"?q="+key, "")
		if text := fmt.Sprint(err); (err == nil) != (c.want == "") || !strings.Contains(text, c.want) || strings.Contains(text, key) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
		if strings.Contains(fmt.Sprint(issuer, w.asked), "q=") || w.referers != "" {
			t.Errorf("%s: the server's URL leaked: %v %q %q", name, issuer, w.asked, w.referers)
		}
	}
}

func TestDiscoverWithoutResourceMetadata(t *testing.T) {
	w := &web{pages: doc{}}
	got, err := w.discover(t, "https://s.test/mcp?key=1", "")
	want := &Issuer{ID: "https://s.test", AuthorizationEndpoint: "https://s.test/authorize", TokenEndpoint: "https://s.test/token", RegistrationEndpoint: "https://s.test/register", Resource: "https://s.test/mcp"} //nolint:gosec // an endpoint, not a credential
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	for server, named := range map[string]string{"https://s.test": "https://s.test/gone", "https://s.test/": "http://i.test/m", "http://s.test": "", "s.test": ""} {
		if got, err := w.discover(t, server, named); err == nil || slices.Contains(w.asked, "http://i.test/m") {
			t.Errorf("%s, %s: got %+v after asking %q", server, named, got, w.asked)
		}
	}
	w.pages["https://s.test/.well-known/oauth-authorization-server"] = issuerDoc("https://s.test/")
	if got, err := w.discover(t, "https://s.test/mcp", ""); err != nil || got.TokenEndpoint != "https://i.test/t" {
		t.Errorf("got %+v, %v", got, err)
	}
}
