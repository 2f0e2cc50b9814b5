package config

import "testing"

func TestOAuthAddresses(t *testing.T) {
	for o, want := range map[*OAuth]bool{
		{Redirect: "http://localhost:3118/callback"}:    true,
		{Redirect: "http://[::1]:3118"}:                 true,
		{Redirect: "http://127.0.0.1/callback"}:         true,
		{Redirect: "https://localhost:3118/callback"}:   false,
		{Redirect: "http://0.0.0.0:3118/callback"}:      false,
		{Redirect: "http://localhost.a.test/callback"}:  false,
		{Redirect: "http://localhost:3118/callback#x"}:  false,
		{Redirect: "http://localhost:99999/callback"}:   false,
		{Redirect: "http://me@localhost:3118/callback"}: false,
		{Issuer: "https://id.test/{tenantid}/v2.0"}:     true,
		{Issuer: "id.test"}:                             false,
	} {
		s := Server{}
		s.URL, s.OAuth = "https://s.test", *o
		if err := s.validateRemote(nil); (err == nil) != want {
			t.Errorf("%+v: %v", *o, err)
		}
	}
}
