package secrets

import (
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/keystore"
)

const usesBoth = "keystore = 'file'\n[servers.s]\ncommand = 'x'\nenv = { A = '${secret:a}', B = '${secret:b}' }\n"

func lasting(d time.Duration) keystore.Purpose {
	return keystore.Purpose{Expires: time.Now().Add(d).UTC()}
}

// says checks an error's text; "" is no error.
func says(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Fatalf("got %v; want %q", err, want)
	}
}

func check(t *testing.T, h home.Dir, want string) time.Time {
	t.Helper()
	cfg := load(t, h)
	until, err := Check(h, cfg, cfg.Servers["s"])
	says(t, err, want)
	return until
}

func readA(t *testing.T, h home.Dir, want string) {
	t.Helper()
	cfg := load(t, h)
	value, err := ReadFor(t.Context(), h, cfg, cfg.Servers["s"], "a", nil)
	if says(t, err, want); (value == "") != (err != nil) {
		t.Fatalf("got %q with %v", value, err)
	}
}

func entryA(t *testing.T, h home.Dir) Entry {
	t.Helper()
	list, err := List(h, load(t, h))
	must(t, err)
	return list[0]
}

func TestExpiry(t *testing.T) {
	for name, notice := range map[string]func(*testing.T, home.Dir){
		"reader": func(t *testing.T, h home.Dir) { readA(t, h, "expired at") },
		"writer": func(t *testing.T, h home.Dir) { must(t, Set(t.Context(), h, "c", "v", io.Discard)) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				h, first := newHome(t, usesBoth), lasting(time.Hour)
				must(t, SetFor(t.Context(), h, "a", "v", first, io.Discard))
				check(t, h, "`mcpguard secret set b`")
				must(t, SetFor(t.Context(), h, "b", "v", lasting(2*time.Hour), io.Discard))
				time.Sleep(time.Hour - time.Second)
				if until := check(t, h, ""); !until.Equal(first.Expires) {
					t.Errorf("until = %v", until)
				}
				readA(t, h, "")

				time.Sleep(time.Second)
				check(t, h, "secret a expired")
				holds(t, h, keystore.File, "a", "v")
				notice(t, h)
				holds(t, h, keystore.File, "a", "")
				holds(t, h, keystore.File, "b", "v")
				readA(t, h, "secret a expired")
				if !entryA(t, h).Expired {
					t.Error("the list does not say that it expired")
				}

				must(t, Set(t.Context(), h, "a", "w", io.Discard))
				readA(t, h, "")
			})
		})
	}
}

func TestStages(t *testing.T) {
	const live, test = "sk_live_" + "x", "sk_test_" + "x"
	for _, c := range []struct{ value, given, server, stored, printed string }{
		{"plain", "", "dev", "", ""},
		{"plain", "prod", "prod", "", ""},
		{"plain", "prod", "staging", "is for prod", ""},
		{"a " + live, "", "dev", "", ""},
		{live, "", "", "", ""},
		{live, "", "prod", "", ""},
		{live, "", "dev", "is for prod", "format of a prod key"},
		{"Bearer " + live, "", "staging", "is for prod", "format of a prod key"},
		{live, "dev", "dev", "", "format of a prod key"},
		{test, "", "prod", "is for dev", "format of a dev key"},
		{test, "", "staging", "--stage staging", ""},
		{test, "staging", "staging", "", ""},
	} {
		t.Run(c.value+"/"+c.given+"/"+c.server, func(t *testing.T) {
			text := usesBoth
			if c.server != "" {
				text += "stage = '" + c.server + "'\n"
			}
			h := newHome(t, text)
			must(t, Set(t.Context(), h, "b", "v", io.Discard))
			must(t, SetFor(t.Context(), h, "a", c.value, keystore.Purpose{Stage: c.given}, io.Discard))
			check(t, h, c.stored)
			readA(t, h, c.stored)
			if runtime.GOOS != "windows" {
				must(t, os.WriteFile(h.Config(), []byte(text+"[secrets.a]\ncommand = ['/bin/echo', '"+c.value+"']"), 0o600))
				check(t, h, "")
				readA(t, h, c.printed)
			}
		})
	}
}

func TestOnlySetForResetsTheLimitsOfTheSameValue(t *testing.T) {
	h, purpose := newHome(t, usesBoth), lasting(time.Hour)
	must(t, SetFor(t.Context(), h, "a", "v", purpose, io.Discard))
	must(t, Set(t.Context(), h, "a", "v", io.Discard))
	if entryA(t, h).Purpose != purpose {
		t.Error("Set took the limits off a value")
	}
	must(t, SetFor(t.Context(), h, "a", "v", keystore.Purpose{}, io.Discard))
	if !entryA(t, h).Expires.IsZero() {
		t.Error("SetFor kept the limits")
	}
}

func TestUnknownLimitsRefuse(t *testing.T) {
	h := newHome(t, usesBoth)
	must(t, Set(t.Context(), h, "a", "v", io.Discard))
	index := filepath.Join(h.Keystore(), "file-index.json")
	for _, c := range [][2]string{{`{`, "damaged"}, {`{"version":1,"secrets":{"a":{"unfinished":true}}}`, "not fully stored"}} {
		must(t, os.WriteFile(index, []byte(c[0]), 0o600))
		check(t, h, c[1])
		readA(t, h, c[1])
	}
	must(t, Set(t.Context(), h, "a", "v", io.Discard))
	readA(t, h, "")
}

func TestMoveCarriesLimits(t *testing.T) {
	keychain(t)
	h, purpose := newHome(t, usesBoth), lasting(time.Hour)
	purpose.Stage = "prod"
	must(t, SetFor(t.Context(), h, "a", "v", purpose, io.Discard))
	must(t, SetFor(t.Context(), h, "b", "v", lasting(-time.Hour), io.Discard))
	for _, to := range []keystore.Kind{keystore.OS, keystore.File} {
		stale := load(t, h)
		_, err := Move(t.Context(), h, to, io.Discard)
		must(t, err)
		if got := entryA(t, h); got.Purpose != purpose || got.Source != string(to) {
			t.Errorf("in %s: %+v", to, got)
		}
		holds(t, h, to, "a", "v")
		holds(t, h, to, "b", "")
		_, err = Check(h, stale, stale.Servers["s"])
		says(t, err, "secret b expired")
	}
}
