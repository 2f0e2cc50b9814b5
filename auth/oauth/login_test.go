package oauth

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
)

const callback = "http://127.0.0.1:1/callback" // never visited

var direct = &http.Client{Transport: &http.Transport{}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type fixture struct {
	*testing.T
	mock   *oauthtest.Server
	issuer *Issuer
	client Client
}

// start finds the issuer as a client would, and uses it as it comes back from storage.
func start(t *testing.T, options oauthtest.Options) *fixture {
	f := &fixture{T: t, mock: oauthtest.New(t, options)}
	_, challenge := f.call("", "whoami")
	stored := must(json.Marshal(must(Discover(t.Context(), direct, f.mock.URL, challenge, Trust{}))))
	if err := json.Unmarshal(stored, &f.issuer); err != nil {
		t.Fatal(err)
	}
	if !options.NoRegistration {
		f.client = must(f.issuer.Register(t.Context(), direct, callback))
	}
	return f
}

func (f *fixture) call(access, tool string) (int, Challenge) {
	r := must(http.NewRequest(http.MethodPost, f.mock.URL, strings.NewReader(`{"id":1,"method":"tools/call","params":{"name":"`+tool+`"}}`)))
	r.Header.Set("Authorization", "Bearer "+access)
	resp, err := direct.Do(r)
	if err != nil {
		f.Fatal(err)
	}
	defer resp.Body.Close()
	return resp.StatusCode, ParseChallenge(resp.Header.Values("WWW-Authenticate"))
}

func (f *fixture) login(scopes ...string) (Token, error) {
	attempt := f.issuer.Begin(f.client, callback, scopes)
	return attempt.Finish(f.Context(), direct, must(oauthtest.Consent(attempt.URL)).Query())
}

func (f *fixture) refresh(token Token, scopes ...string) (Token, error) {
	return f.issuer.Refresh(f.Context(), direct, f.client, token.Refresh, scopes)
}

func (f *fixture) expectStatus(token Token, tool string, want int) Challenge {
	f.Helper()
	got, challenge := f.call(token.Access, tool)
	if got != want {
		f.Errorf("%s: HTTP %d, want %d", tool, got, want)
	}
	return challenge
}

func TestLoginStepUpRefreshRevoke(t *testing.T) {
	for _, method := range []string{authNone, authBasic, authPost} {
		for _, rotate := range []bool{false, true} {
			f := start(t, oauthtest.Options{AuthMethods: []string{method}, Rotate: rotate, Scopes: []string{"read"}, ToolScopes: map[string][]string{"edit": {"write"}}})
			first := must(f.login(f.issuer.ResourceScopes...))
			if left := time.Until(first.Expires); left > time.Hour || left < 50*time.Minute {
				t.Errorf("an hour's token has %v left", left)
			}
			f.expectStatus(first, "whoami", 200)
			wide := must(f.login(append(first.Scopes, f.expectStatus(first, "edit", 403).Scopes...)...))
			f.expectStatus(wide, "edit", 200)
			narrow := must(f.refresh(wide, "read"))
			f.expectStatus(narrow, "edit", 403)
			if (narrow.Refresh != wide.Refresh) != rotate || !slices.Equal(narrow.Scopes, []string{"read"}) {
				t.Errorf("rotate=%v: refreshed %+v to %+v", rotate, wide, narrow)
			}
			if err := f.issuer.Revoke(t.Context(), direct, f.client, narrow); err != nil || f.mock.Count(oauthtest.Revoke) != 2 {
				t.Errorf("%d revocations, %v", f.mock.Count(oauthtest.Revoke), err)
			}
			f.expectStatus(narrow, "whoami", 401)
			if _, err := f.refresh(narrow); !errors.Is(err, ErrInvalidGrant) {
				t.Errorf("after revocation: %v", err)
			}
			f.mock.ForgetClients()
			if _, err := f.refresh(first); !errors.Is(err, ErrInvalidClient) {
				t.Errorf("a forgotten client: %v", err)
			}
		}
	}
}

func TestKnownClients(t *testing.T) {
	secret := rand.Text() + " +:%"
	f := start(t, oauthtest.Options{NoRegistration: true, NoRevocation: true, ClientDocuments: true, Clients: map[string]string{"a:b": secret}})
	for id, secret := range map[string]string{"a:b": secret, "https://c.test/client.json": ""} {
		f.client = f.issuer.Client(id, secret)
		f.expectStatus(must(f.login()), "whoami", 200)
	}
	f.client.Issuer = "https://other.test"
	if _, err := f.login(); err == nil || f.mock.Count(oauthtest.Code) != 2 {
		t.Errorf("another issuer's client was sent: %v", err)
	}
	if _, err := f.issuer.Register(t.Context(), direct, callback); !strings.Contains(fmt.Sprint(err), "client_id") {
		t.Errorf("no registration: %v", err)
	}
	if err := f.issuer.Revoke(t.Context(), direct, f.client, Token{Access: "a"}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("no revocation: %v", err)
	}
}

func TestRedirectChecks(t *testing.T) {
	for name, c := range map[string]struct {
		advertised bool
		edit       func(url.Values)
		want       string
	}{
		"iss as promised":   {true, nil, ""},
		"iss missing":       {true, func(q url.Values) { q.Del("iss") }, "lacks the iss"},
		"iss normalized":    {true, func(q url.Values) { q["iss"][0] += "/" }, "another issuer"},
		"iss twice":         {true, func(q url.Values) { q.Add("iss", "https://other.test") }, "another issuer"},
		"iss unpromised":    {false, nil, ""},
		"no iss at all":     {false, func(q url.Values) { q.Del("iss") }, ""},
		"iss wrong":         {false, func(q url.Values) { q.Set("iss", "https://other.test") }, "another issuer"},
		"iss empty":         {false, func(q url.Values) { q.Set("iss", "") }, "another issuer"},
		"an impostor's say": {true, func(q url.Values) { q.Del("iss"); q.Set("error", "lure") }, "lacks the iss"},
		"a refusal":         {true, func(q url.Values) { q.Set("error", "access_denied") }, "access_denied"},
		"another state":     {true, func(q url.Values) { q.Set("state", "x") }, "another login"},
		"no state":          {true, func(q url.Values) { q.Del("state") }, "another login"},
		"no code":           {true, func(q url.Values) { q.Del("code") }, "no code"},
	} {
		f := start(t, oauthtest.Options{EditRedirect: c.edit, EditIssuer: func(d doc) { d["authorization_response_iss_parameter_supported"] = c.advertised }})
		_, err := f.login()
		text, sent := fmt.Sprint(err), f.mock.Count(oauthtest.Code) > 0
		if sent != (c.want == "") || sent != (err == nil) || !strings.Contains(text, c.want) || strings.Contains(text, "lure") {
			t.Errorf("%s: code sent=%v, error %v", name, sent, err)
		}
	}
}

func TestBeginScopes(t *testing.T) {
	for _, c := range []struct {
		offline     bool
		asked, want string
	}{{false, "a", "a"}, {true, "a", "a offline_access"}, {true, "offline_access a", "offline_access a"}, {true, "", ""}} {
		issuer := Issuer{AuthorizationEndpoint: "https://i.test/a?tenant=1&scope=admin", OfflineAccess: c.offline}
		query := must(url.Parse(issuer.Begin(Client{}, callback, strings.Fields(c.asked)).URL)).Query()
		if query.Get("scope") != c.want || query.Has("scope") != (c.want != "") || query.Get("tenant") != "1" {
			t.Errorf("%+v: %v", c, query)
		}
	}
}

func TestExchange(t *testing.T) {
	for name, c := range map[string]struct {
		method     string
		failure    []http.HandlerFunc
		actorToken bool
	}{
		"with a secret":       {authBasic, nil, true},
		"a public client":     {authNone, nil, false},
		"no token of its own": {authPost, []http.HandlerFunc{oauthtest.Status(400, "unauthorized_client")}, false},
	} {
		f := start(t, oauthtest.Options{Exchange: true, AuthMethods: []string{authNone, c.method}})
		f.client = must(f.issuer.RegisterActor(t.Context(), direct, callback))
		f.mock.Fail(oauthtest.ClientCredentials, c.failure...)
		token := must(f.issuer.Exchange(t.Context(), direct, f.client, must(f.login()).Access))
		grant, live := f.mock.Lookup(token.Access)
		form := f.mock.Requests(oauthtest.Exchange)[0].Form
		if !live || grant.Subject != "user" || grant.Actor != f.client.ID || form.Has("actor_token") != c.actorToken {
			t.Errorf("%s: %+v from %v", name, grant, form)
		}
	}
	f := start(t, oauthtest.Options{})
	if _, err := f.issuer.Exchange(t.Context(), direct, f.client, "a"); !errors.Is(err, errors.ErrUnsupported) || f.mock.Count(oauthtest.Exchange) > 0 {
		t.Errorf("not offered: %v", err)
	}
}

func TestOddAnswers(t *testing.T) {
	f := start(t, oauthtest.Options{})
	token := must(f.login())
	say := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, body) }
	}
	for name, answer := range map[string]http.HandlerFunc{
		"no network":  oauthtest.HangUp,
		"an outage":   oauthtest.Status(503, "invalid_grant"),
		"a bare 401":  oauthtest.Status(401, ""),
		"a page":      say("<html>"),
		"no token":    say(`{}`),
		"two headers": say(`{"access_token":"a\r\nX: y"}`),
		"not bearer":  say(`{"access_token":"a","token_type":"DPoP"}`),
		"a redirect":  http.RedirectHandler(f.issuer.RevocationEndpoint, http.StatusTemporaryRedirect).ServeHTTP,
		"no end": func(w http.ResponseWriter, _ *http.Request) {
			for err := error(nil); err == nil; {
				_, err = w.Write(make([]byte, 1<<16))
			}
		},
	} {
		f.mock.Fail(oauthtest.Refresh, answer)
		if _, err := f.refresh(token); err == nil || errors.Is(err, ErrInvalidGrant) || errors.Is(err, ErrInvalidClient) {
			t.Errorf("%s: %v", name, err)
		}
	}
	if f.mock.Count(oauthtest.Revoke) > 0 {
		t.Error("a credential followed a redirect")
	}
	f.mock.Fail(oauthtest.Refresh, oauthtest.Status(200, "invalid_grant"), say(`{"access_token":"a","expires_in":"1e30"}`))
	if _, err := f.refresh(token); !errors.Is(err, ErrInvalidGrant) {
		t.Errorf("an error with HTTP 200: %v", err)
	}
	if got := must(f.refresh(token, "read")); time.Until(got.Expires) < time.Hour || !slices.Equal(got.Scopes, []string{"read"}) {
		t.Errorf("a terse answer: %+v", got)
	}
}

func TestErrorsEchoNoSecret(t *testing.T) {
	f := start(t, oauthtest.Options{Exchange: true, AuthMethods: []string{authPost}})
	f.client = must(f.issuer.RegisterActor(t.Context(), direct, callback))
	token := must(f.login())
	for kind, do := range map[oauthtest.Kind]func() error{
		oauthtest.Code:     func() error { _, err := f.login(); return err },
		oauthtest.Refresh:  func() error { _, err := f.refresh(token); return err },
		oauthtest.Exchange: func() error { _, err := f.issuer.Exchange(t.Context(), direct, f.client, token.Access); return err },
		oauthtest.Revoke:   func() error { return f.issuer.Revoke(t.Context(), direct, f.client, token) },
	} {
		f.mock.Fail(kind, func(w http.ResponseWriter, r *http.Request) {
			echo := "\x1b[2J"
			for _, name := range []string{"code", "client_secret", "refresh_token", "subject_token", "actor_token", "token"} {
				echo += r.Form.Get(name)
			}
			_ = json.NewEncoder(w).Encode(complaint{"nope", echo + strings.Repeat("!", 5000)})
		})
		text := fmt.Sprint(do())
		leaked := slices.ContainsFunc(f.mock.Secrets(), func(secret string) bool { return strings.Contains(text, secret) })
		if leaked || !strings.Contains(text, "nope") || strings.Contains(text, "\x1b") || len(text) > 2*limits.IssuerText {
			t.Errorf("%s: %q", kind, text)
		}
	}
}

type silence struct{}

func (silence) RoundTrip(r *http.Request) (*http.Response, error) {
	<-r.Context().Done()
	return nil, r.Context().Err()
}

func TestASilentIssuerTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if _, err := Discover(t.Context(), &http.Client{Transport: silence{}}, "https://s.test", Challenge{}, Trust{}); !errors.Is(err, context.DeadlineExceeded) {
			t.Error(err)
		}
	})
}
