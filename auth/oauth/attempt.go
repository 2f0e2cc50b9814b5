package oauth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

const offlineAccess = "offline_access"

// Attempt is one login in progress.
type Attempt struct {
	URL string // where the user consents

	issuer                       Issuer
	client                       Client
	redirectURI, state, verifier string
	scopes                       []string
	addedOffline                 bool
}

// Begin starts a login, and asks for a refresh token in the way that the issuer wants.
func (i *Issuer) Begin(c Client, redirectURI string, scopes []string) *Attempt {
	a := &Attempt{issuer: *i, client: c, redirectURI: redirectURI, state: rand.Text(), verifier: rand.Text() + rand.Text()}
	endpoint, _, _ := strings.Cut(i.AuthorizationEndpoint, "#")
	endpoint, own, _ := strings.Cut(endpoint, "?")
	query, _ := url.ParseQuery(own) // the endpoint's own parameters stay, but never in place of ours
	digest := sha256.Sum256([]byte(a.verifier))
	maps.Copy(query, url.Values{
		"response_type":         {"code"},
		"client_id":             {c.ID},
		"redirect_uri":          {redirectURI},
		"state":                 {a.state},
		"code_challenge":        {base64.RawURLEncoding.EncodeToString(digest[:])},
		"code_challenge_method": {"S256"},
	})
	i.setResource(query)
	a.scopes = i.askOffline(query, slices.Clone(scopes))
	a.addedOffline = len(a.scopes) > len(scopes)
	setScope(query, a.scopes)
	a.URL = endpoint + "?" + query.Encode()
	return a
}

// RefusedOffline reports whether an error of Finish may be due to the offline_access that Begin added.
// An issuer lists that scope for all of its clients and users, and may deny it to some.
func (a *Attempt) RefusedOffline(err error) bool { return a.addedOffline && errors.Is(err, errScope) }

// Owns reports whether a redirect with this query answers this attempt.
func (a *Attempt) Owns(query url.Values) bool {
	return len(query["state"]) == 1 && subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(a.state)) == 1
}

// Finish checks the redirect's query and trades its code for a token.
func (a *Attempt) Finish(ctx context.Context, client *http.Client, query url.Values) (Token, error) {
	said := complaint{query.Get("error"), query.Get("error_description")}
	switch {
	case !a.Owns(query):
		return Token{}, errors.New("the redirect belongs to another login; use the address that this one printed")
	// These two come before the error, which may be an impostor's text.
	case a.issuer.SendsIss && !query.Has("iss"):
		return Token{}, fmt.Errorf("the redirect lacks the iss parameter that the issuer at %s promises, so its code was not used; if you pasted the address, log in again and paste all of it, or else tell the issuer's operator", hostOf(a.issuer.ID))
	case query.Has("iss") && !slices.Equal(query["iss"], []string{a.issuer.ID}):
		return Token{}, fmt.Errorf("the redirect names another issuer than the one at %s in its iss parameter, so its code was not used; tell the server's operator", hostOf(a.issuer.ID))
	case said.Code != "":
		hide := append(urlSecrets(a.issuer.Resource), query.Get("code"), a.client.Secret)
		return Token{}, &failure{"the issuer refused the login (" + hide.show(said.String()) + ")", said.verdict()}
	case query.Get("code") == "":
		return Token{}, errors.New("the redirect holds no code; log in again")
	}
	return a.issuer.grant(ctx, client, a.client, a.scopes, url.Values{
		"grant_type":    {grantCode},
		"code":          {query.Get("code")},
		"code_verifier": {a.verifier},
		"redirect_uri":  {a.redirectURI},
	})
}

func setScope(params url.Values, scopes []string) {
	params.Del("scope")
	if len(scopes) > 0 {
		params.Set("scope", strings.Join(scopes, " "))
	}
}
