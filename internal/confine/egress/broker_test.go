package egress

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

func basic(pair string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(pair)) }

func TestWhereTheRealValueGoes(t *testing.T) {
	w := newWorld(t, nil)
	for name := range strings.FieldsSeq("Authorization X-Api-Key Api-Key Apikey X-Goog-Api-Key Private-Token X-Auth-Token Dd-Application-Key Ocp-Apim-Subscription-Key") {
		w.get("https://api.test", name+": KEY").passed(t, name+": "+w.actual+"\r\n")
	}
	w.get("https://API.test.:443", bearer).passed(t, "Bearer "+w.actual)
	w.get("https://api.test", "Authorization: "+basic("me:"+w.standIn)).passed(t, basic("me:"+w.actual))
	w.get("https://api.test", "Authorization: "+basic(w.standIn+":")).passed(t, basic(w.actual+":"))
	w.get("https://api.test/a%2Fb?z=%7e+1&api_key=KEY&a").passed(t, "api.test/a%2Fb?z=%7e+1&api_key="+url.QueryEscape(w.actual)+"&a\n")

	elsewhere := []string{"User-Agent: KEY", "Cookie: a=KEY", "X-Amz-Meta-Token: KEY", "Idempotency-Key: KEY", "X-Note: " + basic("me:"+w.standIn)}
	for _, header := range elsewhere {
		w.get("https://api.test", header).refused(t, "is in the header", "")
	}
	w.get("https://api.test/botKEY/send").refused(t, "is in the path", "")
	w.get("https://api.test/?q=KEY").refused(t, "query parameter", "")
	w.get("https://api.test/?key=a+KEY").refused(t, "query parameter", "")
	got := w.ask("POST", "https://api.test/KEY?q=KEY&pageToken=KEY", "token=KEY", append(elsewhere, bearer)...)
	if got.passed(t, "token="+w.standIn); strings.Count(got.received, w.actual[:20]) != 1 || strings.Count(got.received, w.standIn) != 8 {
		t.Errorf("want the real value in Authorization alone: %s", got.received)
	}
}

func TestWhoGetsTheRealValue(t *testing.T) {
	w := newWorld(t, func(_ *world, o *Options) {
		o.Broker = map[string][]string{"key": {"api.test", "forged.api.test"}, "second": {"second.test"}}
	})
	w.get("https://api.test", bearer, "Host: api.test:443").passed(t, w.actual)
	w.get("https://second.test", bearer).refused(t, "not among the broker's hosts", "")
	w.get("http://api.test", bearer).refused(t, "plain http", "")
	w.get("http://api.test").passed(t, "api.test")
	w.ask("TRACE", "https://api.test", "", bearer).refused(t, "TRACE", "")
	w.get("https://forged.api.test", bearer).refused(t, "certificate", "")
	for _, host := range []string{"other.test", "second.test", "forged.api.test", "api.test:80"} {
		w.get("https://api.test", bearer, "Host: "+host).refused(t, "Host", "")
	}
	must(t, w.tunnel("api.test:443", "api.test").Handshake())
	if w.tunnel("api.test:443", "second.test").Handshake() == nil {
		t.Error("a tunnel to one host was served as another")
	}
	// Another process's stand-in for the same secret is just text.
	stolen := newWorld(t, func(other *world, _ *Options) { other.actual = w.actual }).standIn
	w.get("https://api.test", "Authorization: "+stolen).passed(t, stolen)

	w.answers(func(out http.ResponseWriter, r *http.Request) {
		http.Redirect(out, r, "https://other.test/", http.StatusFound)
	})
	if got := w.get("https://api.test", bearer); got.status != http.StatusFound || strings.Contains(got.received, "other.test") {
		t.Errorf("%+v", got)
	}
}

func TestUnknownAuthorityGetsNothing(t *testing.T) {
	w := newWorld(t, func(_ *world, o *Options) { o.Env = nil })
	w.get("https://api.test", bearer).refused(t, "unknown authority", "")
}

func TestRotation(t *testing.T) {
	w := newWorld(t, nil)
	old, next := w.actual, rand.Text()+rand.Text()
	w.answers(func(out http.ResponseWriter, r *http.Request) {
		_, _ = out.Write([]byte(old + " " + r.Header.Get("Authorization"))) //nolint:gosec // no browser reads it
	})
	for _, value := range []string{old, next} {
		w.locked(func() { w.actual = value })
		got := w.get("https://api.test", bearer)
		if got.passed(t, value); got.body != w.standIn+" Bearer "+w.standIn {
			t.Errorf("%+v", got)
		}
	}
	w.locked(func() { w.actual = "" })
	w.get("https://api.test", bearer).refused(t, "locked", "")
	w.locked(func() { w.actual = next + "\r\nX-More: 1" })
	w.get("https://api.test", bearer).refused(t, "several lines", "")
}

func TestSecretInAURL(t *testing.T) {
	password, key := "p@ss"+rand.Text(), rand.Text()
	w := newWorld(t, func(w *world, _ *Options) {
		w.actual = (&url.URL{Scheme: "https", User: url.UserPassword("me", password), Host: "api.test", Path: "/v1", RawQuery: "a=b&token=" + key}).String()
	})
	if strings.Contains(w.standIn, password[4:]) || strings.Contains(w.standIn, key) {
		t.Fatal(w.standIn)
	}
	got := w.get("KEY")
	got.passed(t, basic("me:"+password))
	got.passed(t, "/v1?a=b&token="+key)
}

func TestStandInShape(t *testing.T) {
	const body = "q7Lm2Zx9Rt4Vb8Nc3Kd6Hs1Jf5Gw0Yp7Ua2Ei"
	for actual, shape := range map[string]string{
		"ghp" + "_" + body[:36]:                        `ghp_[[:alnum:]]{36}`,
		"AK" + "IA" + strings.Repeat("Q7LM", 4):        `AKIA[A-Z0-9]{16}`,
		"Bearer acme_" + body:                          `Bearer acme_[[:alnum:]]{37}`,
		"0f8fad5b-d9cb-469f-a165-70867728950e":         `[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
		"hunter2":                                      `[[:alnum:]]{16}`,
		"correct-horse-battery-staple-and-some-others": `[a-z0-9-]{44}`,
		"https://a.test/nothing/known":                 `[[:alnum:]]{5}:[[:alnum:].]{22}`,
	} {
		var given []string
		for range 2 {
			p, err := New(Options{})
			must(t, err)
			given = append(given, p.StandIn("a", actual))
			if got := p.StandIn("a", actual); !slices.Contains(given, got) || !regexp.MustCompile("^"+shape+"$").MatchString(got) ||
				strings.Contains(got, actual[len(actual)-6:]) || strings.Contains(got, "correct") {
				t.Errorf("%s became %s", actual, got)
			}
		}
		if given[0] == given[1] {
			t.Errorf("two proxies gave %s", given[0])
		}
	}
}

func TestAuthorityVouchesForNoOtherHost(t *testing.T) {
	for brokered, others := range map[string]string{"api.test": "other.test test 10.0.0.1 2001:db8::1 localhost", "10.0.0.1": "api.test 10.0.0.2 2001:db8::1"} {
		a, err := newAuthority([]hosts.Pattern{{Host: brokered}})
		must(t, err)
		roots := x509.NewCertPool()
		roots.AddCert(a.certificate)
		for host := range strings.FieldsSeq(brokered + " " + others) {
			issued, err := a.issue(host)
			must(t, err)
			leaf, err := x509.ParseCertificate(issued.Certificate[0])
			must(t, err)
			if _, err := leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); (err == nil) != (host == brokered) {
				t.Errorf("the authority for %s, on %s: %v", brokered, host, err)
			}
		}
	}
}

func TestEnvironmentCopiesNoKeyAndFollowsNoLink(t *testing.T) {
	folder, company := t.TempDir(), filepath.Join(t.TempDir(), "company.pem")
	text := slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE " + "KEY", Bytes: []byte("key")}), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte("company")}))
	must(t, os.WriteFile(company, text, 0o600))
	must(t, os.Symlink(company, filepath.Join(folder, "mcpguard-bundle.pem")))
	p, err := New(Options{Env: []string{"SSL_CERT_FILE=" + company}, Broker: map[string][]string{"a": {"api.test"}}})
	must(t, err)
	env, err := p.Environment("127.0.0.1:1", folder, []string{"A=b", "no_proxy=*", "NODE_OPTIONS=--no-warnings", "SSL_CERT_FILE=" + company})
	must(t, err)
	bundle := string(readFile(proc.Getenv(env, "SSL_CERT_FILE")))
	if strings.Contains(bundle, "KEY-----") || !strings.Contains(bundle, "Y29tcGFueQ==") || !strings.HasSuffix(bundle, string(systemBundle())) || !slices.Equal(readFile(company), text) {
		t.Errorf("bundle: %.2000s", bundle)
	}
	if env[0] != "A=b" || slices.Contains(env, "no_proxy=*") || !strings.HasSuffix(proc.Getenv(env, "NODE_OPTIONS"), `.cjs" --no-warnings`) {
		t.Error(env)
	}
}

// BenchmarkBroker takes turns with and without the broker, on warm connections, and fails over the bar.
func BenchmarkBroker(b *testing.B) {
	w := newWorld(b, nil)
	body := []byte(strings.Repeat(`{"id":1,"title":"an issue"},`, 600))
	w.answers(func(out http.ResponseWriter, _ *http.Request) { _, _ = out.Write(body) })
	routes := []*http.Client{{Transport: &http.Transport{TLSClientConfig: w.trust("api.test")}}, w.client}
	times := make([][]time.Duration, 2)
	for b.Loop() {
		for i, address := range []string{w.secure.URL, "https://api.test"} {
			w.client = routes[i]
			start := time.Now()
			got := w.get(address, bearer)
			times[i] = append(times[i], time.Since(start))
			if got.passed(b, []string{w.standIn, w.actual}[i]); got.body != string(body) {
				b.Fatal("the body changed")
			}
		}
	}
	median := func(all []time.Duration) time.Duration { slices.Sort(all); return all[len(all)/2] }
	ratio := float64(median(times[1])) / float64(median(times[0]))
	b.ReportMetric(float64(median(times[0]).Microseconds()), "direct-µs")
	if b.ReportMetric(ratio, "ratio"); ratio > 2 && b.N > 1 {
		b.Errorf("a request through the broker takes %.2f times a direct one, and the bar is 2", ratio)
	}
}

func BenchmarkStart(b *testing.B) {
	folder := b.TempDir()
	for b.Loop() {
		p, err := New(Options{Broker: map[string][]string{"key": {"api.test"}}})
		must(b, err)
		p.StandIn("key", rand.Text())
		_, err = p.Environment("127.0.0.1:1", folder, nil)
		must(b, err)
		p.Close()
	}
}
