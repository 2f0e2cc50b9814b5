package oauth

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	grantCode     = "authorization_code"
	grantRefresh  = "refresh_token"
	grantClient   = "client_credentials"
	grantExchange = "urn:ietf:params:oauth:grant-type:token-exchange"
	typeAccess    = "urn:ietf:params:oauth:token-type:access_token"
)

// Token is what an issuer granted. It can be stored as JSON.
type Token struct {
	Access  string    `json:"access"`
	Refresh string    `json:"refresh,omitempty"`
	Expires time.Time `json:"expires,omitzero"` // zero if the issuer did not say; it has no margin
	Scopes  []string  `json:"scopes,omitempty"` // as the issuer names them, or else as asked for
}

// Refresh gets a new token, narrowed to scopes if there are any. Its Refresh is the one to keep:
// the issuer's new one, or else the old.
func (i *Issuer) Refresh(
	ctx context.Context, client *http.Client, c Client, refreshToken string, scopes []string,
) (Token, error) {
	form := url.Values{"grant_type": {grantRefresh}, "refresh_token": {refreshToken}}
	setScope(form, scopes)
	token, err := i.grant(ctx, client, c, scopes, form)
	if err != nil {
		return Token{}, err
	}
	token.Refresh = cmp.Or(token.Refresh, refreshToken)
	return token, nil
}

// Revoke ends both halves of a token at the issuer (RFC 7009). If the issuer offers no revocation,
// the error is errors.ErrUnsupported.
func (i *Issuer) Revoke(ctx context.Context, client *http.Client, c Client, token Token) error {
	if i.RevocationEndpoint == "" {
		return &failure{fmt.Sprintf("the issuer at %s offers no revocation", hostOf(i.ID)), errors.ErrUnsupported}
	}
	revoke := func(value, hint string) error {
		if value == "" {
			return nil
		}
		return i.postAs(ctx, client, c, i.RevocationEndpoint, url.Values{"token": {value}, "token_type_hint": {hint}},
			nil)
	}
	refreshErr, accessErr := revoke(token.Refresh, "refresh_token"), revoke(token.Access, "access_token")
	if token.Refresh != "" && errors.Is(accessErr, errDeclined) { // an issuer need only revoke refresh tokens
		return refreshErr
	}
	return cmp.Or(refreshErr, accessErr)
}

// CanExchange reports whether the issuer offers token exchange.
func (i *Issuer) CanExchange() bool { return slices.Contains(i.GrantTypes, grantExchange) }

// Exchange trades the user's access token for one in which the client acts for the user (RFC 8693).
// A client that can get a token of its own presents it as the actor; any other is known to the
// issuer by its client authentication alone. The result has no refresh token.
func (i *Issuer) Exchange(ctx context.Context, client *http.Client, c Client, subject string) (Token, error) {
	if !i.CanExchange() {
		return Token{}, &failure{
			fmt.Sprintf("the issuer at %s offers no token exchange; turn oauth.exchange off", hostOf(i.ID)),
			errors.ErrUnsupported,
		}
	}
	form := url.Values{
		"grant_type":           {grantExchange},
		"subject_token":        {subject},
		"subject_token_type":   {typeAccess},
		"requested_token_type": {typeAccess},
	}
	if c.Secret != "" && slices.Contains(i.GrantTypes, grantClient) {
		actor, err := i.grant(ctx, client, c, nil, url.Values{"grant_type": {grantClient}})
		if err == nil {
			form.Set("actor_token", actor.Access)
			form.Set("actor_token_type", typeAccess)
		} else if !errors.Is(err, errDeclined) && !errors.Is(err, ErrInvalidGrant) {
			return Token{}, err
		}
	}
	token, err := i.grant(ctx, client, c, nil, form)
	token.Refresh = ""
	return token, err
}

// words is a string, a number or a list of strings, as text, and is empty for all else. To reject an answer
// for such a field would throw away the only copy of the next refresh token.
type words string

func (w *words) UnmarshalJSON(raw []byte) error {
	var list []string
	var text string
	var number json.Number
	_, _, _ = json.Unmarshal(raw, &list), json.Unmarshal(raw, &text), json.Unmarshal(raw, &number)
	*w = words(cmp.Or(strings.Join(list, " "), text, number.String()))
	return nil
}

func (i *Issuer) grant(
	ctx context.Context, client *http.Client, c Client, asked []string, form url.Values,
) (Token, error) {
	var answer struct {
		Access    string `json:"access_token"`
		Type      words  `json:"token_type"`
		Refresh   string `json:"refresh_token"`
		ExpiresIn words  `json:"expires_in"`
		Scope     words  `json:"scope"`
	}
	i.setResource(form)
	sent := time.Now().Round(0) // the wall clock, which goes on while a laptop sleeps
	if err := i.postAs(ctx, client, c, i.TokenEndpoint, form, &answer); err != nil {
		return Token{}, err
	}
	if !visibleASCII(answer.Access) || !strings.EqualFold(cmp.Or(string(answer.Type), "bearer"), "bearer") {
		return Token{}, fmt.Errorf("the issuer at %s gave no usable bearer token; tell its operator", hostOf(i.ID))
	}
	token := Token{Access: answer.Access, Refresh: answer.Refresh,
		Scopes: splitScopes(cmp.Or(string(answer.Scope), strings.Join(asked, " ")))}
	if seconds, _ := strconv.ParseFloat(string(answer.ExpiresIn), 64); seconds > 0 {
		token.Expires = sent.Add(time.Duration(min(seconds, math.MaxInt32) * float64(time.Second)))
	}
	return token, nil
}
