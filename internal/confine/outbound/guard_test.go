package outbound

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
)

// fakeNetwork resolves and dials in memory: these tests open no socket.
type fakeNetwork struct {
	mu      sync.Mutex
	names   map[string][]string // the answers in turn, the last for ever; each is a list of addresses
	dead    string
	lookups int
	dialled []string
}

func (n *fakeNetwork) resolve(_ context.Context, _, host string) (addrs []netip.Addr, err error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.lookups++
	answers := n.names[host]
	if answers == nil {
		return nil, &net.DNSError{Err: "no such host", Name: host}
	}
	if len(answers) > 1 {
		n.names[host] = answers[1:]
	}
	for text := range strings.FieldsSeq(answers[0]) {
		addrs = append(addrs, netip.MustParseAddr(text))
	}
	return addrs, nil
}

// dial answers one request, with a redirect if its query has "to".
func (n *fakeNetwork) dial(_ context.Context, _, address string) (net.Conn, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.dialled = append(n.dialled, address)
	if address == n.dead {
		return nil, errors.New("refused")
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		r, err := http.ReadRequest(bufio.NewReader(far))
		if err != nil {
			return
		}
		head := "200 OK"
		if to := r.URL.Query().Get("to"); to != "" {
			head = "302 Found\r\nLocation: " + to
		}
		fmt.Fprintf(far, "HTTP/1.1 %s\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", head)
	}()
	return near, nil
}

func (n *fakeNetwork) guarded(class Class) *http.Client {
	return Guarded(&http.Transport{DialContext: n.dial}, class, WithResolver(n.resolve))
}

// expect fetches target, and checks the verdict and what was dialled for it.
func (n *fakeNetwork) expect(t *testing.T, client *http.Client, target string, allowed bool, dialled ...string) {
	t.Helper()
	n.dialled = nil
	resp, err := client.Get(target)
	if err == nil {
		defer resp.Body.Close()
	}
	if allowed && err != nil || !allowed && !errors.Is(err, ErrForbiddenAddress) || !slices.Equal(n.dialled, dialled) {
		t.Errorf("%s: error %v, dialled %v; want allowed=%v, dialled %v", target, err, n.dialled, allowed, dialled)
	}
}

func TestGuardByClass(t *testing.T) {
	samples := map[Class]string{
		Public: "203.0.113.7 172.32.0.1 100.128.0.1 2001:db8::1 ::ffff:203.0.113.7 64:ff9b::cb00:7107 2002:cb00:7107::1",
		Private: "10.0.0.1 172.16.0.1 192.168.1.1 127.0.0.1 127.9.9.9 ::1 100.64.0.1 198.18.0.1 fd12::1 fec0::1 " +
			"::ffff:10.0.0.1 ::ffff:127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:c0a8:101::1 ::a00:1 ::ffff:0:a00:1",
		LinkLocal: "169.254.1.1 fe80::1 ::ffff:169.254.1.1 64:ff9b::a9fe:101 2002:a9fe:101::1 fd00:ec2::254 100.100.100.200",
		reserved:  "0.0.0.0 0.1.2.3 :: ::ffff:0.0.0.0 224.0.0.1 ff02::1 255.255.255.255 240.0.0.1 2002:e000:1:: 2001::1",
	}
	for server, may := range map[Class][]Class{
		Public:    {Public},
		Private:   {Public, Private},
		LinkLocal: {Public, Private, LinkLocal},
		"":        {Public},
		"newer":   {Public},
	} {
		t.Run(string(server), func(t *testing.T) {
			for class, list := range samples {
				for text := range strings.FieldsSeq(list) {
					n := &fakeNetwork{names: map[string][]string{"issuer.test": {text}}}
					var dialled []string
					if slices.Contains(may, class) {
						dialled = []string{net.JoinHostPort(netip.MustParseAddr(text).Unmap().String(), "80")}
					}
					for _, host := range []string{"issuer.test", net.JoinHostPort(text, "80")} {
						n.expect(t, n.guarded(server), "http://"+host, dialled != nil, dialled...)
					}
				}
			}
		})
	}
}

func TestGuardAcrossRedirectsAndRebinding(t *testing.T) {
	n := &fakeNetwork{names: map[string][]string{
		"server.test": {"203.0.113.1", "10.0.0.1"},
		"issuer.test": {"203.0.113.2", "10.0.0.2"},
		"mixed.test":  {"10.0.0.3 203.0.113.3 203.0.113.4"},
	}, dead: "203.0.113.3:80"}
	client := n.guarded(Public)
	n.expect(t, client, "http://server.test", true, "203.0.113.1:80")
	n.expect(t, client, "http://server.test", false)
	n.lookups = 0
	n.expect(t, client, "http://issuer.test", true, "203.0.113.2:80")
	if n.lookups != 1 {
		t.Errorf("%d lookups for one connection", n.lookups)
	}
	n.expect(t, client, "http://issuer.test", false)
	n.expect(t, client, "https://issuer.test", false)
	n.expect(t, client, "http://mixed.test", true, "203.0.113.3:80", "203.0.113.4:80")
	n.expect(t, client, "http://203.0.113.5/?to=http://203.0.113.6", true, "203.0.113.5:80", "203.0.113.6:80")
	n.expect(t, client, "http://203.0.113.5/?to=http://10.0.0.1", false, "203.0.113.5:80")
	n.expect(t, client, "http://[fd12::1%25eth0]", false)
	n.expect(t, client, "http://app.LOCALHOST.", false)
}

func TestClassify(t *testing.T) {
	const proxy = "10.9.9.9"
	for _, c := range []struct {
		host, lookup, reached string
		want                  Class
	}{
		{"server.test", "10.0.0.1", "10.0.0.1", Private},
		{"server.test", "10.0.0.1", "203.0.113.1", Public},
		{"server.test", "10.0.0.1", "203.0.113.1 10.0.0.1", Public},
		{"server.test", "169.254.1.1", "10.0.0.1", Private},
		{"server.test", "10.0.0.1 203.0.113.1", "10.0.0.1", Public},
		{"server.test", "", "10.0.0.1", Public},
		{"server.test", "10.0.0.1", "", Public},
		{"169.254.9.9", "", "169.254.9.9", LinkLocal},
		{"server.test", "10.0.0.1", proxy, Public},
		{"10.0.0.1", "", proxy, Private},
		{"localhost", "", proxy, Private},
		{"0.0.0.0", "", proxy, Public},
	} {
		n := &fakeNetwork{names: map[string][]string{"server.test": {c.lookup}}}
		base := &http.Transport{Proxy: http.ProxyURL(nil)}
		if c.reached == proxy {
			base.Proxy = http.ProxyURL(&url.URL{Host: proxy})
		}
		var reached []netip.Addr
		for text := range strings.FieldsSeq(c.reached) {
			reached = append(reached, netip.MustParseAddr(text))
		}
		if got := Classify(t.Context(), base, "https://"+c.host, reached, WithResolver(n.resolve)); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
}

func TestGuardThroughAProxy(t *testing.T) {
	const proxy = "10.9.9.9:3128"
	n := &fakeNetwork{names: map[string][]string{"issuer.test": {"203.0.113.2"}, "inner.test": {"203.0.113.2 10.0.0.2"}}}
	client := Guarded(&http.Transport{DialContext: n.dial, Proxy: func(r *http.Request) (*url.URL, error) {
		if r.URL.Path == "/direct" {
			return nil, nil
		}
		return url.Parse("http://" + proxy)
	}}, Public, WithResolver(n.resolve))
	for _, host := range []string{"issuer.test", "203.0.113.9", "only-the-proxy-knows.test"} {
		n.expect(t, client, "http://"+host, true, proxy)
	}
	for _, host := range []string{"inner.test", "10.0.0.1", "[::1]", "localhost", "2130706433", "0x7f.1", "0x7f000001", "127.1", "10.0.0.1.", "１２７.０.０.１", proxy, proxy + "/direct"} {
		n.expect(t, client, "http://"+host, false)
	}
	n.expect(t, client, "http://issuer.test/direct", true, "203.0.113.2:80")
}
