package detect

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
	{"private-key", "-----BEGIN ", `[A-Z ]{0,12}PRIVATE KEY(?: BLOCK)?-----(?:(?:-?[\w+/=\s\\:,.]){40,}-----END [A-Z ]{11,30}-----|(?:` +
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
