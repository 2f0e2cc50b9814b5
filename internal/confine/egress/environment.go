package egress

import (
	"bytes"
	"cmp"
	_ "embed" // the preload
	"encoding/pem"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

//go:embed preload.cjs
var preload string

const (
	proxyVariables = "HTTPS_PROXY HTTP_PROXY https_proxy http_proxy npm_config_proxy npm_config_https_proxy"
	// Node's own proxy support misses some clients, and hides why a host was refused. The preload does its job.
	removedVariables = "ALL_PROXY NO_PROXY npm_config_noproxy npm_config_cafile NODE_USE_ENV_PROXY"
	// Each of these replaces the system's certificates, where NODE_EXTRA_CA_CERTS adds to Node's.
	bundleVariables = "SSL_CERT_FILE REQUESTS_CA_BUNDLE CURL_CA_BUNDLE GIT_SSL_CAINFO PIP_CERT AWS_CA_BUNDLE"
	systemBundles   = "/etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem " +
		"/etc/ssl/cert.pem"
)

// Environment returns env, changed so that a process uses the proxy at proxyAddress and trusts the broker.
// It writes the files that this takes into folder, which the process must be able to read.
func (p *Proxy) Environment(proxyAddress, folder string, env []string) ([]string, error) {
	var set []string
	var failed error
	assign := func(names, value string) {
		for name := range strings.FieldsSeq(names) {
			set = append(set, name+"="+value)
		}
	}
	write := func(name string, text []byte) string {
		path := filepath.Join(folder, name)
		failed = errors.Join(failed, create(path, text))
		return path
	}
	assign(proxyVariables,
		(&url.URL{Scheme: "http", User: url.UserPassword(proxyUser, p.password), Host: proxyAddress}).String())
	script := strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(write("mcpguard-proxy.cjs", []byte(preload)))
	assign("NODE_OPTIONS", strings.TrimSpace(`--require "`+script+`" `+proc.Getenv(env, "NODE_OPTIONS")))

	// The company's certificates are copied, since their own file may be out of the sandbox's reach.
	company, err := outbound.Certificates(p.env)
	if err != nil {
		return nil, err
	}
	var ours []byte
	if p.authority != nil {
		ours = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.authority.certificate.Raw})
	}
	cafile := cmp.Or(proc.Getenv(env, "npm_config_cafile"), proc.Getenv(env, "NPM_CONFIG_CAFILE"))
	if forNPM := newCertificates(readFile(cafile), nil); forNPM != nil { // npm then trusts no other
		assign("npm_config_cafile", write("mcpguard-npm.pem", append(forNPM, ours...)))
	}
	if ours != nil || company != nil {
		system := systemBundle()
		extra := newCertificates(company, system)
		own := newCertificates(readFile(proc.Getenv(p.env, "NODE_EXTRA_CA_CERTS")), nil)
		extra, own = append(extra, ours...), append(own, ours...)
		assign(bundleVariables, write("mcpguard-bundle.pem", slices.Concat(extra, system)))
		if own != nil {
			assign("NODE_EXTRA_CA_CERTS", write("mcpguard-extra.pem", own))
		}
	}
	if failed != nil {
		return nil, fmt.Errorf("cannot write the proxy's files: %w", failed)
	}
	replaced := slices.Concat(set, strings.Fields(removedVariables))
	return append(slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		return slices.ContainsFunc(replaced, func(other string) bool {
			return strings.EqualFold(nameOf(entry), nameOf(other))
		})
	}), set...), nil
}

func nameOf(entry string) string {
	name, _, _ := strings.Cut(entry, "=")
	return name
}

// create follows no link that an earlier process left in the folder.
func create(path string, text []byte) error {
	_ = os.Remove(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	return errors.Join(err, file.Close())
}

func readFile(path string) []byte {
	text, _ := os.ReadFile(path)
	return text
}

func systemBundle() []byte {
	for path := range strings.FieldsSeq(systemBundles) {
		if text := readFile(path); len(text) > 0 {
			return text
		}
	}
	return nil
}

// newCertificates returns the certificates of text that known lacks, and never a key that is kept beside them.
func newCertificates(text, known []byte) (out []byte) {
	seen := map[string]bool{}
	for block, rest := pem.Decode(known); block != nil &&
		len(bytes.TrimSpace(text)) > 0; block, rest = pem.Decode(rest) {
		seen[string(block.Bytes)] = true
	}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if block.Type == "CERTIFICATE" && !seen[string(block.Bytes)] {
			out, seen[string(block.Bytes)] = append(out, pem.EncodeToMemory(block)...), true
		}
	}
	return out
}
