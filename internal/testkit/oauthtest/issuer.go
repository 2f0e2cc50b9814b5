package oauthtest

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

type client struct {
	id, secret string
	method     string   // empty for a pre-registered client, which may use any that the issuer lists
	redirects  []string // nil allows any
	grants     []string // nil allows any
}

// consent is what an authorization code stands for.
type consent struct {
	client, redirect, challenge string
	scopes                      []string
	renewable                   bool
}

// ForgetClients drops the dynamic registrations, whose requests then get invalid_client.
func (s *Server) ForgetClients() { s.locked(func() { clear(s.clients) }) }

func (s *Server) authMethods() []string {
	if len(s.options.AuthMethods) > 0 {
		return s.options.AuthMethods
	}
	return []string{"none", "client_secret_basic", "client_secret_post"}
}

func (s *Server) grantTypes() []Kind {
	if s.options.Exchange {
		return []Kind{Code, Refresh, Exchange, ClientCredentials}
	}
	return []Kind{Code, Refresh}
}

func (s *Server) issuerMetadata(w http.ResponseWriter, _ Request) {
	doc := map[string]any{
		"issuer":                                         s.IssuerURL,
		"authorization_endpoint":                         s.issuer.URL + s.options.Provider.authorizePath(),
		"token_endpoint":                                 s.issuer.URL + s.options.Provider.tokenPath(),
		"response_types_supported":                       []string{"code"},
		"code_challenge_methods_supported":               []string{"S256"},
		"grant_types_supported":                          s.grantTypes(),
		"token_endpoint_auth_methods_supported":          s.authMethods(),
		"client_id_metadata_document_supported":          s.options.ClientDocuments,
		"authorization_response_iss_parameter_supported": true,
	}
	if !s.options.NoRegistration {
		doc["registration_endpoint"] = s.issuer.URL + "/register"
	}
	if !s.options.NoRevocation {
		doc["revocation_endpoint"] = s.issuer.URL + "/revoke"
	}
	s.options.Provider.shape(doc, s.issuer.URL)
	if s.options.EditIssuer != nil {
		s.options.EditIssuer(doc)
	}
	reply(w, http.StatusOK, doc)
}

func (s *Server) register(w http.ResponseWriter, r Request) {
	var asked struct {
		Redirects []string `json:"redirect_uris"`
		Grants    []string `json:"grant_types"`
		Method    string   `json:"token_endpoint_auth_method"`
		Type      string   `json:"application_type"`
	}
	if json.Unmarshal([]byte(r.Body), &asked) != nil || s.options.NoRegistration ||
		len(asked.Redirects) == 0 || asked.Type != "native" || !slices.Contains(s.authMethods(), asked.Method) {
		refuse(w, http.StatusBadRequest, "invalid_client_metadata")
		return
	}
	c := client{id: "client-" + rand.Text(), method: asked.Method, redirects: asked.Redirects, grants: asked.Grants}
	answer := map[string]any{"client_id": c.id, "token_endpoint_auth_method": c.method}
	if c.method != "none" {
		c.secret = s.mint("secret")
		answer["client_secret"] = c.secret
	}
	s.clients[c.id] = c
	reply(w, http.StatusCreated, answer)
}

func (s *Server) client(id string) (client, bool) {
	if secret, ok := s.options.Clients[id]; ok || s.options.ClientDocuments && strings.HasPrefix(id, "https://") {
		return client{id: id, secret: secret, redirects: s.options.Redirects}, true
	}
	c, ok := s.clients[id]
	return c, ok
}

func (s *Server) authenticate(r Request) (client, bool) {
	id, secret, method := r.Form.Get("client_id"), r.Form.Get("client_secret"), "none"
	if user, password, ok := (&http.Request{Header: r.Header}).BasicAuth(); ok {
		id, _ = url.QueryUnescape(user)
		secret, _ = url.QueryUnescape(password)
		method = "client_secret_basic"
	} else if secret != "" {
		method = "client_secret_post"
	}
	c, known := s.client(id)
	return c, known && secret == c.secret && slices.Contains(s.authMethods(), method) &&
		(c.method == "" || c.method == method)
}

// authorize matches a redirect URI exactly, port and all, as the strictest issuers do.
func (s *Server) authorize(w http.ResponseWriter, r Request) {
	redirect := r.Form.Get("redirect_uri")
	c, known := s.client(r.Form.Get("client_id"))
	if !known {
		refuse(w, http.StatusBadRequest, "invalid_client")
		return
	}
	if redirect == "" || c.redirects != nil && !slices.Contains(c.redirects, redirect) {
		refuse(w, http.StatusBadRequest, "invalid_redirect_uri")
		return
	}
	query := url.Values{"state": r.Form["state"], "iss": {s.IssuerURL}}
	p := s.options.Provider
	if _, silent := p.Metadata[sendsIss]; silent {
		query.Del("iss")
	}
	switch {
	case p.Refuses != nil && p.Refuses(r.Form) != "":
		query.Set("error", p.Refuses(r.Form))
	case r.Form.Get("response_type") != "code" || r.Form.Get("code_challenge_method") != "S256":
		query.Set("error", "invalid_request")
	case r.Form.Get("resource") != s.URL && !p.IgnoresResource:
		query.Set("error", "invalid_target")
	case s.options.Deny:
		query.Set("error", "access_denied")
	default:
		query.Set("code", s.mint("code"))
		s.codes[query.Get("code")] = consent{
			c.id, redirect, r.Form.Get("code_challenge"), strings.Fields(r.Form.Get("scope")),
			p.Refreshes == nil || p.Refreshes(r.Form),
		}
	}
	if s.options.EditRedirect != nil {
		s.options.EditRedirect(query)
	}
	w.Header().Set("Location", redirect+"?"+query.Encode())
	w.WriteHeader(http.StatusFound)
}

func (s *Server) mint(kind string) string {
	secret := kind + "-" + rand.Text()
	s.secrets = append(s.secrets, secret)
	return secret
}
