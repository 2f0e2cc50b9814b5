package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestOTel(t *testing.T) {
	const local = "endpoint = 'http://localhost:4318'\n"
	for table, want := range map[string]string{
		local: "<nil>", "endpoint = 'https://otel.example.com/otlp'": "<nil>", "endpoint = 'http://[::1]:4318'": "<nil>",
		local + "headers.Authorization = 'Bearer ${secret:team}'": "<nil>",
		"logs = true":                                "needs an endpoint",
		"endpoint = 'localhost:4317'":                "http or https URL",
		"endpoint = 'http://otel.example.com'":       "plain http beyond loopback",
		"endpoint = 'https://me:pw@example.com'":     "cannot hold a user",
		"endpoint = 'https://example.com/?key=1'":    "cannot hold a user",
		"endpoint = 'https://example.com/${env:X}'":  "cannot hold a user",
		local + "headers.Key = '${env:KEY}'":         "no reference but",
		local + "headers.Key = '${secret: x}'":       "malformed reference",
		local + "headers.Content-Type = 'text/html'": "mcpguard's to set",
		local + "headers.'a b' = 'x'":                "a header's name",
	} {
		if _, _, err := parse("config.toml", []byte("[otel]\n"+table)); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", table, err)
		}
	}
	o := OTel{Endpoint: "https://example.com", Headers: map[string]string{"Key": "k ${secret:team}"}}
	if headers, err := o.FillHeaders(map[string]string{"team": "v"}); headers["Key"] != "k v" {
		t.Error(headers, err)
	}
	if _, err := o.FillHeaders(map[string]string{"team": "v\r\nX: y"}); err == nil {
		t.Error("a secret added a header")
	}
}
