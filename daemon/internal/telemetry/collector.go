package telemetry

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/confine/outbound"
	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
	"github.com/mcpguard/mcpguard/internal/vault/secrets"
	"github.com/mcpguard/mcpguard/mcp"
)

// rereadAfter spaces out the readings of a secret that did not work, since each may prompt the user.
const rereadAfter = time.Minute

// collector is the far end. Only the sender's goroutine uses it.
type collector struct {
	home      home.Dir
	secrets   *mask.Set
	transport *http.Transport

	headers map[string]string
	unread  error // why there are no headers
	denied  bool  // the collector would not take them
	readAt  time.Time
	stamp   string // of the secrets, when they were read
}

// tryLater is a failure that may pass.
type tryLater struct {
	error
	after time.Duration
}

// post sends one request, and returns how many of its items the collector rejected. It follows no
// redirect, which would take the data and the headers to a place that the user did not name.
func (c *collector) post(ctx context.Context, cfg *config.Config, kind signal, body []byte) (rejected int, err error) {
	if c.transport == nil {
		c.transport, err = outbound.Transport(os.Environ())
		if err != nil {
			return 0, err
		}
	}
	if err := c.refresh(ctx, cfg); err != nil {
		return 0, err
	}
	address := strings.TrimSuffix(strings.TrimRight(cfg.OTel.Endpoint, "/"), traces.path) + kind.path
	ctx, cancel := context.WithTimeout(ctx, limits.TraceExport)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return 0, err
	}
	request.Header.Set("User-Agent", "mcpguard/"+proc.Version())
	request.Header.Set("Content-Type", "application/json")
	for name, value := range c.headers {
		request.Header.Set(name, value)
	}
	client := http.Client{
		Transport: c.transport, CheckRedirect: func(*http.Request, []*http.Request) error {
			return http.ErrUseLastResponse
		},
	}
	response, err := client.Do(request)
	if err != nil {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err
		}
		return 0, tryLater{error: fmt.Errorf("%s gave no answer: %s; check that it is a collector's OTLP/HTTP port, "+
			"often 4318",
			address, textutil.Line(c.secrets.Text(err.Error()), 200))}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, limits.HeaderBytes)) // the status has said what matters
	c.denied = response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	failure := fmt.Errorf("%s answered %d", address, response.StatusCode)
	switch code := response.StatusCode; {
	case code/100 == 2:
		return rejectedIn(answer), nil
	case c.denied:
		return 0, fmt.Errorf("%w; check the headers and their secrets", failure)
	case code == http.StatusTooManyRequests || code >= http.StatusBadGateway && code <= http.StatusGatewayTimeout:
		seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 16)
		return 0, tryLater{failure, min(time.Duration(seconds)*time.Second, lossShown)}
	}
	return 0, fmt.Errorf("%w; check that it takes OTLP/HTTP as JSON at that address", failure)
}

func rejectedIn(answer []byte) (count int) {
	partial := mcp.Value{Raw: answer}.Object().Get("partialSuccess").Object()
	for _, key := range []string{"rejectedSpans", "rejectedLogRecords"} {
		n, _ := strconv.ParseUint(strings.Trim(string(partial.Get(key).Raw), `"`), 10, 16)
		count += int(n)
	}
	return count
}

// refresh reads the headers' secrets at the first export, and again when one is changed, removed or expired.
func (c *collector) refresh(ctx context.Context, cfg *config.Config) error {
	names, stamp := cfg.OTel.SecretNames(), "read"
	if len(names) > 0 {
		entries, err := secrets.List(c.home, cfg) // from the index: it touches no keychain
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if slices.Contains(names, entry.Name) {
				stamp += fmt.Sprint(entry.Name, entry.Source, entry.Updated.UnixNano(), entry.Expired, entry.Unfinished,
					cfg.Secrets[entry.Name].Command)
			}
		}
	}
	if stamp != c.stamp || (c.denied || c.unread != nil) && time.Since(c.readAt) >= rereadAfter {
		c.headers, c.unread = c.read(ctx, cfg, names)
		c.stamp, c.readAt = stamp, time.Now()
	}
	return c.unread
}

func (c *collector) read(ctx context.Context, cfg *config.Config, names []string) (map[string]string, error) {
	values := map[string]string{}
	for _, name := range names {
		value, err := secrets.Read(ctx, c.home, cfg, name, os.Environ())
		if err != nil {
			return nil, err
		}
		c.secrets.Add(name, value)
		values[name] = value
	}
	return cfg.OTel.FillHeaders(values)
}

func (c *collector) close() {
	if c.transport != nil {
		c.transport.CloseIdleConnections()
	}
}
