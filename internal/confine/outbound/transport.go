// Package outbound is how mcpguard reaches other machines.
package outbound

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/net/http/httpproxy"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Transport honours the proxy and CA variables of env, which is a session's: the daemon has none.
func Transport(env []string) (*http.Transport, error) {
	roots, err := authorities(env)
	if err != nil {
		return nil, err
	}
	proxy := proxyOf(env)
	return &http.Transport{
		Proxy:               func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		DialContext:         (&net.Dialer{Timeout: limits.Connect}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: limits.Connect,
		ForceAttemptHTTP2:   true,
		// Finds a connection that died while the laptop slept.
		HTTP2:                  &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		IdleConnTimeout:        30 * time.Second,
		MaxIdleConnsPerHost:    8,
		MaxResponseHeaderBytes: limits.HeaderBytes,
	}, nil
}

func proxyOf(env []string) func(*url.URL) (*url.URL, error) {
	either := func(upper, lower string) string { return cmp.Or(proc.Getenv(env, lower), proc.Getenv(env, upper)) }
	all := either("ALL_PROXY", "all_proxy")
	return (&httpproxy.Config{
		HTTPProxy:  cmp.Or(either("HTTP_PROXY", "http_proxy"), all),
		HTTPSProxy: cmp.Or(either("HTTPS_PROXY", "https_proxy"), all),
		NoProxy:    either("NO_PROXY", "no_proxy"),
	}).ProxyFunc()
}

// authorities adds to the system's certificates those that the usual variables name. With none it is nil.
func authorities(env []string) (*x509.CertPool, error) {
	extra, err := Certificates(env)
	if extra == nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM(extra)
	return roots, nil
}

// Certificates returns the text of the files that the CA variables of env name.
func Certificates(env []string) (extra []byte, _ error) {
	for _, name := range []string{"SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} {
		path := proc.Getenv(env, name)
		if path == "" {
			continue
		}
		pem, err := os.ReadFile(path)
		if err != nil && !os.IsNotExist(err) { // a variable left over from another machine stops no other tool
			return nil, fmt.Errorf("cannot read the certificates in %s: %w; correct or unset it", name, err)
		}
		extra = append(append(extra, pem...), '\n')
	}
	for _, folder := range filepath.SplitList(proc.Getenv(env, "SSL_CERT_DIR")) {
		files, _ := os.ReadDir(folder)
		for _, file := range files {
			pem, _ := os.ReadFile(filepath.Join(folder, file.Name()))
			extra = append(append(extra, pem...), '\n')
		}
	}
	return extra, nil
}
