package config

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

// steering are the variables that decide which code a launch runs, or whom it trusts with a secret.
const steering = `PATH PATHEXT COMSPEC HOME USERPROFILE SHELL ENV BASH_* ZDOTDIR IFS PS4 SHELLOPTS BASHOPTS
	XDG_*_HOME XDG_*_DIRS LD_* DYLD_* GCONV_PATH GLIBC_TUNABLES OPENSSL_* SSLKEYLOGFILE
	NODE_* NPM_CONFIG_* NVM_* VOLTA_* ASDF_* MISE_* COREPACK_* YARN_* PNPM_* BUN_* DENO_* ELECTRON_* ESBUILD_* TSX_* TS_NODE_*
	PYTHON* PYENV_* VIRTUAL_ENV CONDA_PREFIX UV_* PIP_* PIPX_* RUBY* GEM_* BUNDLE_* PERL* PHP*
	JAVA_* _JAVA_* JDK_* CLASSPATH DOTNET_* CORECLR_* GOFLAGS GOPROXY GOROOT GOPATH GOENV GOTOOLCHAIN CARGO_* RUSTC*
	GIT_CONFIG* GIT_EXEC_PATH GIT_SSH* GIT_ASKPASS GIT_SSL_* GIT_EXTERNAL_DIFF GIT_PROXY_COMMAND
	SSL_CERT_* REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE`

// Steers reports whether a hardened server takes the variable from its sandbox's fixed, and never from its caller.
func Steers(name string) bool {
	name = strings.ToUpper(name)
	for pattern := range strings.FieldsSeq(steering) {
		if textutil.Glob(pattern, name) {
			return true
		}
	}
	return false
}

// Hardened reports whether the launch is fixed. Such a sandbox also keeps the fence's places out of its grants.
func (b *Sandbox) Hardened() bool { return b != nil && len(b.Fixed) > 0 }

// Steady returns the folder and the environment that the server gets of a caller's. A variable that its definition
// names still comes from the caller, unless it is fixed.
func (s *Server) Steady(cwd string, env []string) (string, []string) {
	b := s.Sandbox
	if !b.Hardened() {
		return cwd, env
	}
	named := slices.Concat(s.referred(envRef), s.PassEnv, b.PassEnv)
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, fixed := b.Fixed[name]
		return fixed || Steers(name) && !slices.Contains(named, name)
	})
	for _, name := range slices.Sorted(maps.Keys(b.Fixed)) {
		env = append(env, name+"="+b.Fixed[name])
	}
	if folder := b.Fixed["PWD"]; folder != "" {
		cwd = folder
	}
	return cwd, env
}
