package egress

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"math/big"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/mcpguard/mcpguard/internal/policy/detect"
	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// broker knows which stand-in is which secret's, and where each secret may go.
type broker struct {
	hosts   map[string][]hosts.Pattern
	current func(ctx context.Context, name string) (string, error)

	mu      sync.Mutex
	secrets []*secret
	echoes  *mask.Swap
}

type secret struct {
	name, whole string   // whole is what the server was given
	standIns    []string // one for each credential in it
	values      []value  // oldest first; under broker.mu
}

type value struct {
	whole       string
	credentials []string
}

// StandIn returns what the server gets in place of a secret. It is the same for the proxy's life.
func (p *Proxy) StandIn(name, actual string) string {
	b := &p.broker
	b.mu.Lock()
	defer b.mu.Unlock()
	if at := slices.IndexFunc(b.secrets, func(s *secret) bool { return s.name == name }); at >= 0 {
		return b.secrets[at].whole
	}
	around, credentials := split(actual)
	s := &secret{name: name, whole: around[0]}
	for i, credential := range credentials {
		s.standIns = append(s.standIns, imitate(credential))
		s.whole += s.standIns[i] + around[i+1]
	}
	b.secrets = append(b.secrets, s)
	b.remember(s, value{actual, credentials})
	return s.whole
}

// remember masks a value from now on. The caller holds b.mu.
func (b *broker) remember(s *secret, v value) {
	s.values = append(s.values[max(0, len(s.values)+1-limits.BrokerValues):], v)
	var pairs []mask.Pair
	for _, s := range b.secrets {
		for _, v := range s.values {
			for i, credential := range v.credentials {
				pairs = append(pairs, mask.Pair{From: credential, To: s.standIns[min(i, len(s.standIns)-1)]})
			}
		}
	}
	b.echoes = mask.NewSwap(pairs...)
}

// known masks the values that have been read so far.
func (b *broker) known() *mask.Swap {
	b.mu.Lock()
	defer b.mu.Unlock()
	return cmp.Or(b.echoes, nothingHidden)
}

// latest masks each secret's value of this moment too: a host can know one that no request has carried yet.
func (b *broker) latest(ctx context.Context) (*mask.Swap, error) {
	b.mu.Lock()
	secrets := b.secrets
	b.mu.Unlock()
	for _, s := range secrets {
		if _, err := b.read(ctx, s); err != nil {
			return nil, err
		}
	}
	return b.known(), nil
}

func (b *broker) serves(to hosts.Target) bool {
	for _, list := range b.hosts {
		if matches(list, to) {
			return true
		}
	}
	return false
}

// read returns the credentials in a secret's present value, and masks them from now on.
func (b *broker) read(ctx context.Context, s *secret) ([]string, error) {
	whole, err := b.current(ctx, s.name)
	if err != nil {
		return nil, refuse("the secret %s cannot be read: %v", s.name, err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if s.values[len(s.values)-1].whole != whole {
		_, credentials := split(whole)
		b.remember(s, value{whole, credentials})
	}
	return s.values[len(s.values)-1].credentials, nil
}

// credentials returns what s's stand-ins stand for now.
func (b *broker) credentials(ctx context.Context, s *secret) ([]string, error) {
	credentials, err := b.read(ctx, s)
	if err != nil {
		return nil, err
	}
	if len(credentials) != len(s.standIns) {
		return nil, refuse("the secret %s has changed its form; restart the server", s.name)
	}
	if strings.ContainsFunc(strings.Join(credentials, ""), unicode.IsControl) {
		return nil, refuse("the secret %s has several lines, so it cannot be brokered", s.name)
	}
	return credentials, nil
}

// The places that an API reads a credential from. They are fewer than those that detect takes for one:
// an API may store any other, such as X-Amz-Meta-Token, where the server can fetch it in another way.
var (
	credentialHeader = textutil.LazyRegexp(
		`(?i)^(\w+-){0,3}(authorization|token|(api|app|application|access|auth|subscription)[-_]?(key|token|secret))$`)
	storedHeader = textutil.LazyRegexp(
		`(?i)meta|idempot|client-token|request|page|next|continu|sync|lock|channel`)
	credentialParameter = textutil.LazyRegexp(
		`(?i)^(key|token|appid|client_secret|(api|access|auth|private|subscription)[-_]?(key|token))$`)
)

// swap puts real values into r. It refuses a request whose only
// stand-ins are where no real value goes: the host's 401 would not say why.
func (b *broker) swap(r *http.Request, to hosts.Target) error {
	if r.Method == http.MethodTrace || r.Method == http.MethodConnect {
		return refuse("%s is not sent to a brokered host", r.Method)
	}
	b.mu.Lock()
	secrets := b.secrets
	b.mu.Unlock()
	var misplaced error
	swapped := false
	for _, s := range secrets {
		for i, standIn := range s.standIns {
			places, stray := find(r, standIn)
			switch {
			case places == nil && stray == "":
			case !matches(b.hosts[s.name], to):
				misplaced = refuse("it is not among the broker's hosts for the secret %s", s.name)
			case places == nil:
				misplaced = refuse("the secret %s is in %s, and the broker fills in only credential headers and "+
					"query parameters", s.name, stray)
			case r.URL.Scheme != "https":
				return refuse("the secret %s is never sent over plain http; give the server an https address", s.name)
			default:
				credentials, err := b.credentials(r.Context(), s)
				if err != nil {
					return err
				}
				for _, put := range places {
					put(credentials[i])
				}
				swapped = true
			}
		}
	}
	if !swapped && misplaced != nil {
		return misplaced
	}
	return nil
}

// place puts a real value into a request.
type place func(actual string)

// find returns the credential places of r that hold standIn, and names another place that does.
func find(r *http.Request, standIn string) (places []place, stray string) {
	if strings.Contains(r.URL.Path, standIn) {
		stray = "the path"
	}
	for name, values := range r.Header {
		for i, text := range values {
			put := inHeader(&values[i], text, standIn)
			if put != nil && credentialHeader().MatchString(name) && !storedHeader().MatchString(name) {
				places = append(places, put)
			} else if put != nil {
				stray = "the header " + name[:min(len(name), 80)]
			}
		}
	}
	pairs := strings.Split(r.URL.RawQuery, "&")
	for i, pair := range pairs {
		name, escaped, _ := strings.Cut(pair, "=")
		text, _ := url.QueryUnescape(escaped)
		if text == standIn && credentialParameter().MatchString(name) {
			places = append(places, func(actual string) {
				pairs[i] = name + "=" + url.QueryEscape(actual)
				r.URL.RawQuery = strings.Join(pairs, "&")
			})
		} else if strings.Contains(text, standIn) {
			stray = "a query parameter that is not a credential"
		}
	}
	return places, stray
}

func inHeader(header *string, text, standIn string) place {
	if strings.Contains(text, standIn) {
		return func(actual string) {
			*header = strings.Replace(text, standIn, actual, 1)
		}
	}
	scheme, encoded, _ := strings.Cut(text, " ")
	if !strings.EqualFold(scheme, "Basic") {
		return nil
	}
	pair, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || !strings.Contains(string(pair), standIn) {
		return nil
	}
	return func(actual string) {
		filled := base64.StdEncoding.EncodeToString([]byte(strings.Replace(string(pair), standIn, actual, 1)))
		*header = scheme + " " + filled
	}
}

const (
	digits  = "0123456789"
	small   = "abcdefghijklmnopqrstuvwxyz"
	capital = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"

	separators    = "-_.:= "
	shortestToken = 16 // a shorter stand-in could occur in a request by chance
)

// split cuts a secret into its credentials and the text around them, which is one piece more.
// A URL keeps its host, and a header's value its scheme, since the server has to read those.
func split(value string) (around, credentials []string) {
	from := 0
	if u, err := url.Parse(value); err == nil && u.Host != "" {
		for _, span := range detect.InURL(value) {
			text := value[span.Start:span.End]
			if plain, err := url.PathUnescape(text); err == nil {
				text = plain
			}
			around, credentials, from = append(around, value[from:span.Start]), append(credentials, text), span.End
		}
		if credentials != nil {
			return append(around, value[from:]), credentials
		}
	}
	for _, scheme := range []string{"Bearer ", "Basic ", "Token ", "token "} {
		if strings.HasPrefix(value, scheme) {
			from = len(scheme)
		}
	}
	return []string{value[:from], ""}, []string{strings.TrimSpace(value[from:])}
}

// imitate returns a random token that passes the checks a server may make of the real one's form.
// It gives away the length, the alphabet, the separators and a vendor's prefix, and no more.
func imitate(token string) string {
	if len(token) < shortestToken {
		return scramble(strings.Repeat("aZ", shortestToken/2))
	}
	if prefix := detect.Prefix(token); prefix != "" {
		return prefix + scramble(token[len(prefix):])
	}
	// As in "ntn_…" or "key-…", but not the first word of a passphrase.
	rest := strings.TrimLeft(token, small)
	if keep := len(token) - len(rest); keep <= 8 && len(rest) > 24 && strings.ContainsAny(rest[:1], "_-") &&
		strings.ContainsAny(rest, digits) {
		return token[:keep] + scramble(rest)
	}
	return scramble(token)
}

func scramble(text string) string {
	alphabet := digits + small + capital
	for _, narrow := range []string{digits, digits + "abcdef", digits + "ABCDEF", digits + small, digits + capital} {
		if strings.Trim(text, narrow+separators) == "" {
			alphabet = narrow
			break
		}
	}
	out := []byte(text)
	for i, c := range out {
		if strings.IndexByte(separators, c) < 0 {
			n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // rand.Reader does not fail
			out[i] = alphabet[n.Int64()]
		}
	}
	if string(out) == text { // nothing but separators
		return rand.Text()
	}
	return string(out)
}
