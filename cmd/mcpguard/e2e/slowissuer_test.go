//go:build unix

package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"regexp"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/testkit/oauthtest"
	"github.com/mcpguard/mcpguard/keystore"
)

func TestARefreshAnswerWithOddFieldsIsKept(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	w.makeDue()
	issued, next := w.far.Secrets(), rand.Text()
	w.far.Fail(oauthtest.Refresh, func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(out, `{"access_token":%q,"refresh_token":%q,"scope":["read","more"],"expires_in":""}`,
			issued[len(issued)-2], next)
	})
	w.passes(w.session(), "whoami", "read")
	w.contains(w.events("login"), "more")
	w.run("logout", "s")
	if revoked := w.far.Requests(oauthtest.Revoke); len(revoked) == 0 || revoked[0].Form.Get("token") != next {
		t.Error("the new refresh token was not saved")
	}
}

func TestASilentIssuerDoesNotStopAGoodToken(t *testing.T) {
	w := newLoginWorld(t, oauthtest.Options{})
	w.login()
	w.makeDue()
	release := make(chan struct{})
	w.far.Set(func(o *oauthtest.Options) {
		o.Before = func(r oauthtest.Request) {
			if r.Kind == oauthtest.Refresh {
				<-release
			}
		}
	})
	e := func() *editor {
		defer close(release)
		e := w.session()
		w.passes(e, "whoami", "read")
		return e
	}()
	old := w.bearer()
	w.eventually("the late answer's token", func() bool { w.passes(e, "whoami", "read"); return w.bearer() != old })
	w.count(oauthtest.Refresh, 1)
}

// makeDue moves the time for a refresh into the past. The token stays good.
func (w *loginWorld) makeDue() {
	store := keystore.Open(home.Dir(w.home).Keystore(), keystore.File)
	text, err := store.Get(w.Context(), "oauth/s")
	must(w.T, err)
	must(w.T, store.Set(w.Context(), "oauth/s", regexp.MustCompile(`"renew":"\d{4}`).ReplaceAllString(text,
		`"renew":"2001`)))
}
