package detect

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// Match is a credential of a known format.
type Match struct {
	Start, End int
	Name       string
}

// Formats finds the credentials of known formats, in order, in time that grows with the text and no faster.
func Formats(text []byte) []Match { return slices.Collect(prefixIndex().matches(text)) }

func (x *index) matches(text []byte) iter.Seq[Match] {
	return func(yield func(Match) bool) {
		for at, done := x.next(text, 0), 0; at >= 0; at = x.next(text, max(at+1, done)) {
			if match, ok := x.match(text, at, done); ok {
				done = match.End
				if !yield(match) {
					return
				}
			}
		}
	}
}

// A finder judges the place where its prefix stands, text[start:body]. What it finds starts at done or later.
type finder func(text []byte, done, start, body int) (from, to int)

type prefix struct {
	text, name string
	find       finder
}

type index struct {
	// windows marks the hash of each prefix's first three bytes, and of the three from its second, so that
	// looking at every other position misses none.
	windows [1 << 16]byte
	byFirst [256][]prefix
}

// The marks in windows.
const tail, head = 1, 2

var prefixIndex = sync.OnceValue(newIndex)

func newIndex() *index {
	x := new(index)
	for _, f := range formats {
		rest := textutil.LazyRegexp(`^(?:` + f.rest + `)`)
		x.add(f.name, f.prefixes, func(text []byte, _, start, body int) (from, to int) {
			if text[start] != '-' && !startsWord(text[:start]) {
				return 0, 0
			}
			if m := rest().FindIndex(text[body:]); m != nil && endsWord(text, body+m[1]) {
				return start, body + m[1]
			}
			return 0, 0
		})
	}
	return x
}

func (x *index) add(name, prefixes string, find finder) {
	for text := range strings.SplitSeq(prefixes, ",") {
		x.byFirst[text[0]] = append(x.byFirst[text[0]], prefix{text, name, find})
		for next := byte('!'); next <= 'z'; next++ {
			padded := binary.LittleEndian.Uint32(append([]byte(text), next))
			x.windows[hash(uint64(padded))] |= head
			x.windows[hash(uint64(padded>>8))] |= tail
		}
	}
}

// hash takes the lowest three bytes to 16 bits: the multiplier shifts the others out.
func hash(bytes uint64) uint64 { return bytes * (0x9E3779 << 40) >> 48 }

// next is the first place from at on where a prefix's first four bytes may stand, or -1.
func (x *index) next(text []byte, at int) int {
	w := &x.windows
	for ; at+16 <= len(text); at += 12 {
		block := (*[16]byte)(text[at : at+16])
		a, b := binary.LittleEndian.Uint64(block[1:]), binary.LittleEndian.Uint64(block[7:])
		m0, m1, m2, m3, m4, m5 := w[hash(a)], w[hash(a>>16)], w[hash(a>>32)], w[hash(b)], w[hash(b>>16)], w[hash(b>>32)]
		if m0|m1|m2|m3|m4|m5 == 0 {
			continue // the common case: nothing in twelve bytes
		}
		// Bit i says that a prefix may start at i: a window is the tail of one before it, or the head of one.
		marks := uint(m0) | uint(m1)<<2 | uint(m2)<<4 | uint(m3)<<6 | uint(m4)<<8 | uint(m5)<<10
		for ; marks != 0; marks &= marks - 1 {
			if i := bits.TrailingZeros(marks); x.starts(block[i:]) {
				return at + i
			}
		}
	}
	for ; at+8 <= len(text); at++ { // no credential fits in what is left
		if x.starts(text[at:]) {
			return at
		}
	}
	return -1
}

func (x *index) starts(text []byte) bool {
	four := uint64(binary.LittleEndian.Uint32(text))
	return x.windows[hash(four)]&head != 0 && x.windows[hash(four>>8)]&tail != 0
}

func (x *index) match(text []byte, start, done int) (Match, bool) {
	for i := range x.byFirst[text[start]] {
		p := &x.byFirst[text[start]][i]
		if body := start + len(p.text); body <= len(text) && text[start+1] == p.text[1] &&
			string(text[start:body]) == p.text {
			if from, to := p.find(text, done, start, body); from < to {
				return Match{from, to, p.name}, true
			}
		}
	}
	return Match{}, false
}

func endsWord(text []byte, end int) bool {
	return end == len(text) || classOf(text[end]) == other || classOf(text[end-1]) == other
}

// startsWord reports whether a word starts after before. One dash or underscore may lead it, as in a diff.
// Few places in any run of such characters pass, which keeps Formats linear.
func startsWord(before []byte) bool {
	joins := func(c byte) bool { return c == '-' || c == '_' }
	n := len(before)
	if n > 0 && joins(before[n-1]) {
		n--
	}
	return n == 0 || classOf(before[n-1]) == other && !joins(before[n-1]) ||
		n >= 2 && before[n-2] == '\\' || // \n
		n >= 3 && before[n-3] == '%' || // %3D
		n >= 6 && before[n-6] == '\\' && before[n-5] == 'u' ||
		(before[n-1] == 'm' || before[n-1] == 'K') && bytes.HasSuffix(bytes.TrimRight(before[max(n-16, 0):n-1],
			"0123456789;"), []byte("[")) // a colour
}

// format is a kind of credential that its issuer marks with a prefix.
type format struct {
	name     string
	prefixes string // separated by commas; each has three bytes or more
	rest     string // a pattern for what follows
}

const (
	alnum     = `[A-Za-z0-9]`
	hex       = `[0-9a-f]`
	base64URL = `[\w-]`
	base64Std = `[A-Za-z0-9+/]`
	lineBreak = `(?:\s|\\+[nr])+`
)

// Where a prefix leaves no doubt the length is loose: issuers change theirs.
// No pattern may read on without bound and then fail, unless it stops where its own prefix could start again.
var formats = []format{
	{"1password", "ops_eyJ", `[\w+/-]{100,}={0,2}`},
	{"age", "AGE-SECRET-KEY-1", `[0-9A-Z]{58}`},
	{"anthropic", "sk-ant-", base64URL + `{24,}`},
	{"atlassian", "ATATT3", `[\w=-]{100,}`},
	{"aws-access-key", "AKIA,ASIA", `[A-Z0-9]{16}`},
	{"aws-bedrock", "ABSK", base64Std + `{100,}={0,2}`},
	{"databricks", "dapi", hex + `{32}(?:-\d)?`},
	{"digitalocean", "dop_v1_,doo_v1_,dor_v1_", alnum + `{40,}`},
	{"docker", "dckr_pat_,dckr_oat_", base64URL + `{27,}`},
	{"doppler", "dp.pt.,dp.sa.,dp.ct.,dp.st.", `(?:[a-z0-9_-]{2,35}\.)?` + alnum + `{40,}`},
	{"figma", "figd_", base64URL + `{30,}`},
	{"github", "ghp_,gho_,ghu_,ghs_,ghr_", alnum + `{30,}`},
	{"github-fine-grained", "github_pat_", `\w{40,}`},
	{"gitlab", "glpat-,gldt-,glrt-,glptt-", base64URL + `{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?`},
	{"google-api-key", "AIza", base64URL + `{30,}`},
	{"google-client-secret", "GOCSPX-", base64URL + `{24,}`},
	{"google-oauth", "ya29.", `(?:c\.)?` + base64URL + `{30,}`},
	{"grafana", "glsa_", alnum + `{32}_` + hex + `{8}`},
	{"groq", "gsk_", alnum + `{32,}`},
	{"huggingface", "hf_", alnum + `{30,}`},
	{"jwt", "eyJ", base64URL + `{10,}\.eyJ` + base64URL + `{10,}\.` + base64URL + `{20,}`},
	{"linear", "lin_api_", alnum + `{32,}`},
	{"notion", "ntn_", alnum + `{40,}`},
	{"npm", "npm_", alnum + `{32,}`},
	{"openai", "sk-proj-,sk-svcacct-,sk-admin-", base64URL + `{24,}`},
	{"openai-legacy", "sk-", alnum + `{32,}`},
	{"openrouter", "sk-or-v1-", alnum + `{32,}`},
	{"perplexity", "pplx-", alnum + `{32,}`},
	{"planetscale", "pscale_tkn_,pscale_pw_,pscale_oauth_", base64URL + `{32,}`},
	{"postman", "PMAK-", hex + `{24}-` + hex + `{34}`},
	// A whole block, or the start of one that was cut short.
	{"private-key", "-----BEGIN ",
		`[A-Z ]{0,12}PRIVATE KEY(?: BLOCK)?-----(?:(?:-?[\w+/=\s\\:,.]){40,}-----END [A-Z ]{11,30}-----|(?:` +
			lineBreak + base64Std + `{40,}=*)+)`},
	{"pulumi", "pul-", hex + `{40}`},
	{"pypi", "pypi-AgE", base64URL + `{50,}`},
	{"replicate", "r8_", alnum + `{32,}`},
	{"rubygems", "rubygems_", hex + `{48}`},
	{"sendgrid", "SG.", base64URL + `{20,24}\.` + base64URL + `{32,}`},
	{"sentry", "sntryu_", hex + `{64}`},
	{"sentry-organization", "sntrys_eyJ", `[\w+/=]{60,}`},
	{"shopify", "shpat_,shpca_,shppa_,shpss_", alnum + `{32,}`},
	{"slack", "xoxb-,xoxp-,xoxa-,xoxc-,xoxe-,xoxr-,xoxs-,xapp-", `\d+-[A-Za-z0-9-]{20,}|` + alnum + `{24,}`},
	{"stripe", "sk_live_,sk_test_,rk_live_,rk_test_", alnum + `{20,}`},
	{"stripe-webhook", "whsec_", base64Std + `{32,}={0,2}`},
	{"supabase", "sbp_", hex + `{40}`},
	{"tailscale", "tskey-", `[a-z]{3,8}-` + alnum + `{8,20}-` + alnum + `{20,}`},
	{"tavily", "tvly-", `(?:dev-|prod-)?` + alnum + `{32,}`},
	{"vault", "hvs.,hvb.", base64URL + `{24,}`},
	{"xai", "xai-", alnum + `{40,}`},
}

// Prefix returns what marks a credential of a known format as its issuer's, such as "ghp_". It is no secret.
func Prefix(credential string) (longest string) {
	if found := Formats([]byte(credential)); len(found) == 0 || found[0].Start > 0 {
		return ""
	}
	for _, p := range prefixIndex().byFirst[credential[0]] {
		if strings.HasPrefix(credential, p.text) && len(p.text) > len(longest) {
			longest = p.text
		}
	}
	return longest
}
