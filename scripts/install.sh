# Sourced by the scripts that need more than Go. Each function does nothing when its part
# is in place. All but Debian's packages goes under $cache, outside the checkout.

cache=${MCPGUARD_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mcpguard-dev}
mkdir -p "$cache"
cache=$(cd "$cache" && pwd)

die() {
	echo "$0: $*" >&2
	exit 1
}

# need_debian COMMAND:PACKAGE… installs the package of each command that is missing.
need_debian() {
	local pair missing=() as_root=()
	for pair; do
		PATH=$PATH:/usr/sbin:/sbin command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	((${#missing[@]})) || return 0
	((EUID == 0)) || as_root=(sudo)
	if ! command -v apt-get >/dev/null || ! "${as_root[@]}" true; then
		die "install these packages (Debian's names), then run this again: ${missing[*]}"
	fi
	"${as_root[@]}" apt-get update -qq
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"
}

# need_conda PACKAGE[=VERSION] installs a program from conda-forge, and sets $conda_bin to its folder.
need_conda() {
	local prefix=$cache/conda-${1/=/-}
	conda_bin=$prefix/bin
	[[ ! -d $conda_bin ]] || return 0
	command -v micromamba >/dev/null || die "install micromamba to fetch $1, or put that program in $conda_bin"
	micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$1"
}

# need_node MAJOR puts npm, and a Node of that version or newer, on PATH.
need_node() {
	local version
	version=$(node --version 2>/dev/null) || version=v0
	version=${version#v}
	if ((${version%%.*} >= $1)) && command -v npm >/dev/null; then return; fi
	need_conda "nodejs=$1"
	PATH=$conda_bin:$PATH
}

# need_npm copies scripts/interoptest/node to $npm_dir and installs the packages of its lock file there.
# It sets $npm_path to a PATH with their commands, Node and the system's own.
npm_dir=$cache/npm
need_npm() {
	need_node 22
	mkdir -p "$npm_dir"
	cp -R scripts/interoptest/node/. internal/confine/*/*.cjs "$npm_dir" # the last for tsc
	(
		cd "$npm_dir"
		wanted=$(node --version && cksum package.json package-lock.json)
		[[ $wanted != "$(cat node_modules/.installed 2>/dev/null)" ]] || exit 0
		npm ci --ignore-scripts --no-audit --no-fund
		# These two put their binary in place with an install script. No other package's is run.
		npm rebuild @anthropic-ai/claude-code opencode-ai
		echo "$wanted" >node_modules/.installed
	)
	# A version manager's shim would not work in an empty environment.
	npm_path=$npm_dir/node_modules/.bin:$(dirname "$(node --print process.execPath)"):/usr/bin:/bin
}

# need_linter puts golangci-lint on PATH. Installed by version, it stays out of go.mod.
need_linter() {
	local version=v2.15.0
	local folder=$cache/golangci-lint-$version
	[[ -x $folder/golangci-lint ]] ||
		GOBIN=$folder go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$version"
	PATH=$folder:$PATH
}

# need_interop installs what scripts/interop runs, and tells its tests where that is.
need_interop() {
	need_debian unshare:util-linux ip:iproute2 git:git ssh:openssh-client dbus-daemon:dbus dbus-send:dbus \
		gnome-keyring-daemon:gnome-keyring chromium:chromium curl:curl /usr/bin/python3:python3 \
		pg_ctlcluster:postgresql redis-server:redis-server kubectl:kubernetes-client
	need_conda nodejs=20
	export INTEROP_NODE20=$conda_bin
	need_conda nodejs=24
	export INTEROP_NODE24=$conda_bin
	need_conda uv
	export INTEROP_UV=$conda_bin
	need_conda openssh
	export INTEROP_SSH=$conda_bin INTEROP_GO=$(go env GOROOT)/bin
	need_npm
}
