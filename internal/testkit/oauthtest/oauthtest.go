// Package oauthtest is an OAuth issuer and a protected MCP server on loopback, for tests.
// It shares no code with auth/oauth, so that each checks the other.
package oauthtest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// Kind sorts requests, for Count, Requests and Fail.
type Kind string

// The kinds of request. Those at the token endpoint are told apart by their grant.
const (
	ResourceMetadata  Kind = "resource metadata"
	IssuerMetadata    Kind = "issuer metadata"
	Register          Kind = "register"
	Authorize         Kind = "authorize"
	Code              Kind = "authorization_code"
	Refresh           Kind = "refresh_token"
	ClientCredentials Kind = "client_credentials"
	Exchange          Kind = "urn:ietf:params:oauth:grant-type:token-exchange"
	Revoke            Kind = "revoke"
	MCP               Kind = "mcp"
)

// Options describe the issuer and the server. The zero value is a plain pair that works.
type Options struct {
	Provider   Provider
	Scopes     []string            // scopes_supported; the server's 401 names them, and every request needs them
	ToolScopes map[string][]string // further tools, and the scopes without which a call gets 403

	Lifetime        time.Duration // of access tokens; an hour if zero
	Rotate          bool          // a refresh token works once, and a second use ends the whole login
	NoRefresh       bool          // issue no refresh tokens
	NoNarrowing     bool          // a refresh ignores its scope parameter
	Exchange        bool          // offer RFC 8693 and client_credentials; exchanged tokens last five minutes at most
	NoRevocation    bool
	NoRegistration  bool
	ClientDocuments bool              // take any https URL as a client ID; it is never fetched
	Clients         map[string]string // pre-registered IDs and their secrets, which may be empty
	Redirects       []string          // the only ones of those clients; any if nil
	AuthMethods     []string          // all three if empty
	Deny            bool              // the user refuses consent

	// These run under the server's lock, and so must not call its methods.
	EditResource func(metadata map[string]any)
	EditIssuer   func(metadata map[string]any)
	EditRedirect func(query url.Values)
	Answer       func(request []byte) []byte // replaces the server's own answers; its requests are then not kept

	// Before runs ahead of each request and outside the lock, to delay or hold it.
	Before func(Request)
	// StreamClosed makes the server hold a GET with a live token open, and runs when the client hangs up.
	StreamClosed func(Grant)
}

// Request is one that arrived.
type Request struct {
	Kind   Kind
	Method string
	Path   string
	Header http.Header
	Form   url.Values // the query and the posted form
	Body   string
	Bearer string
}

// Server is the pair, on two origins.
type Server struct {
	URL       string // the MCP endpoint
	IssuerURL string

	resource, issuer *httptest.Server

	mu        sync.Mutex
	options   Options
	requests  []Request
	failures  map[Kind][]http.HandlerFunc
	clients   map[string]client
	codes     map[string]consent
	access    map[string]*Grant
	refreshes map[string]*Grant
	secrets   []string
}

// New starts a pair that stops with the test.
func New(t testing.TB, options Options) *Server {
	s := Start(options)
	t.Cleanup(s.Close)
	return s
}

// Start is New for callers with no testing.TB, who must call Close.
func Start(options Options) *Server {
	s := &Server{
		options: options, failures: map[Kind][]http.HandlerFunc{}, clients: map[string]client{},
		codes: map[string]consent{}, access: map[string]*Grant{}, refreshes: map[string]*Grant{},
	}
	resource, issuer := http.NewServeMux(), http.NewServeMux()
	resource.Handle("/mcp", s.handle(MCP, s.mcp))
	resource.Handle("GET "+resourceMetadataPath, s.handle(ResourceMetadata, s.resourceMetadata))
	issuer.Handle("GET "+options.Provider.metadataPath(), s.handle(IssuerMetadata, s.issuerMetadata))
	issuer.Handle("POST /register", s.handle(Register, s.register))
	issuer.Handle("GET "+options.Provider.authorizePath(), s.handle(Authorize, s.authorize))
	issuer.Handle("POST "+options.Provider.tokenPath(), s.handle("", s.token))
	issuer.Handle("POST /revoke", s.handle(Revoke, s.revoke))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.resource, s.issuer = httptest.NewServer(resource), httptest.NewServer(issuer)
	s.URL, s.IssuerURL = s.resource.URL+"/mcp", s.issuer.URL+options.Provider.Path
	return s
}

// Close stops both.
func (s *Server) Close() {
	s.resource.Close()
	s.issuer.Close()
}

// CutConnections closes those that are open to the MCP server.
func (s *Server) CutConnections() { s.resource.CloseClientConnections() }

func (s *Server) handle(kind Kind, serve func(http.ResponseWriter, Request)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = http.MaxBytesReader(w, io.NopCloser(bytes.NewReader(body)), 1<<20)
		_ = r.ParseForm()
		got := Request{
			Kind: cmp.Or(kind, Kind(r.Form.Get("grant_type"))), Method: r.Method, Path: r.URL.Path, Header: r.Header,
			Form: r.Form, Body: string(body),
		}
		if bearer, ok := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "); ok {
			got.Bearer = bearer
		}
		var before func(Request)
		var instead http.HandlerFunc
		s.locked(func() {
			if before = s.options.Before; got.Kind != MCP || s.options.Answer == nil {
				s.requests = append(s.requests, got)
			}
			instead = s.stream(got)
			if queue := s.failures[got.Kind]; len(queue) > 0 {
				instead, s.failures[got.Kind] = queue[0], queue[1:]
			}
		})
		if before != nil {
			before(got)
		}
		if instead != nil {
			instead(w, r)
			return
		}
		s.locked(func() { serve(w, got) })
	}
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Set changes the options of a running pair.
func (s *Server) Set(change func(*Options)) { s.locked(func() { change(&s.options) }) }

// Requests lists, in order, those of a kind that arrived, the failed ones too.
func (s *Server) Requests(kind Kind) (found []Request) {
	s.locked(func() { found = slices.Clone(s.requests) })
	return slices.DeleteFunc(found, func(r Request) bool { return r.Kind != kind })
}

// Count is how many requests of a kind arrived.
func (s *Server) Count(kind Kind) int { return len(s.Requests(kind)) }

// Secrets lists every code, token and client secret issued, to search logs and errors for.
func (s *Server) Secrets() (all []string) {
	s.locked(func() { all = slices.Clone(s.secrets) })
	return all
}

// Fail has the next requests of a kind answered by these handlers, one each. With none, it drops
// those that are left.
func (s *Server) Fail(kind Kind, answers ...http.HandlerFunc) {
	s.locked(func() { s.failures[kind] = answers })
}

// Status is an answer for Fail: an HTTP status with an OAuth error code.
func Status(status int, code string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { refuse(w, status, code) }
}

// HangUp is an answer for Fail: a network error. An HTTP client may retry a GET that gets it.
func HangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func refuse(w http.ResponseWriter, status int, code string) {
	reply(w, status, map[string]any{"error": code})
}

func reply(w http.ResponseWriter, status int, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func covers(held, needed []string) bool {
	return !slices.ContainsFunc(needed, func(scope string) bool { return !slices.Contains(held, scope) })
}
