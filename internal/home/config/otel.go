package config

import (
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// OTel is where traces go.
type OTel struct {
	Endpoint string            `toml:"endpoint"`
	Headers  map[string]string `toml:"headers"`
	Logs     bool              `toml:"logs"`
}

// collector is the table as a remote server, whose headers follow the same rules.
func (o OTel) collector() *Server {
	return &Server{Launch: Launch{URL: o.Endpoint, Headers: o.Headers}}
}

// SecretNames lists the secrets that the headers refer to, sorted and each once.
func (o OTel) SecretNames() []string { return o.collector().SecretNames() }

// FillHeaders resolves the headers' references, given the value of each of SecretNames.
func (o OTel) FillHeaders(secrets map[string]string) (map[string]string, error) {
	filled, err := (&filler{server: o.collector(), secrets: secrets}).remote()
	if err != nil {
		return nil, fmt.Errorf("otel.%w", err)
	}
	return filled.Headers, nil
}

func (o OTel) validate() *keyError {
	path := []string{"otel"}
	if o.Endpoint == "" {
		if o.Logs || len(o.Headers) > 0 {
			return badKey(path, `needs an endpoint, as in "http://127.0.0.1:4318"`)
		}
		return nil
	}
	if err := o.validateEndpoint(); err != nil {
		return badKey(at(path, "endpoint"), "%v", err)
	}
	if bad := o.collector().validateRemote(path); bad != nil {
		return bad
	}
	for _, name := range slices.Sorted(maps.Keys(o.Headers)) {
		_, err := expand(o.Headers[name], func(ref part) (string, error) {
			if ref.kind != secretRef {
				return "", errors.New("can hold no reference but ${secret:NAME}, since traces belong to no one session")
			}
			return "", nil
		})
		if err != nil {
			return badKey(at(path, "headers", name), "%v", err)
		}
	}
	return nil
}

func (o OTel) validateEndpoint() error {
	address, err := url.Parse(o.Endpoint)
	if err != nil || address.Hostname() == "" || address.Scheme != "https" && address.Scheme != "http" {
		return errors.New(`must be the http or https URL of an OTLP/HTTP collector, as in "http://127.0.0.1:4318"`)
	}
	if address.User != nil || strings.ContainsAny(o.Endpoint, "?#") || strings.Contains(o.Endpoint, "${") {
		return errors.New(
			`cannot hold a user, a query or a reference; use headers = { Authorization = "Bearer ${secret:NAME}" }`)
	}
	if address.Scheme == "http" && !hosts.OnLoopback(address) {
		return errors.New("is plain http beyond loopback, where anyone on the way can read it; use https, or a " +
			"collector on this machine")
	}
	return nil
}
