package sandbox

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpguard/mcpguard/internal/hosts"
	"github.com/mcpguard/mcpguard/internal/proc"
)

// Only the addresses of registries cross from the user's settings into a sandbox, never a login. A
// project's settings are not read: they would let its author, or the server, choose a host.
const settingsBytes = 1 << 20

func (n *needs) getenv(name string) string { return proc.Getenv(n.session, name) }

func (n *needs) npm(program, cache string) {
	registries := map[string]string{"registry": "https://registry.npmjs.org/"}
	user := cmp.Or(n.getenv("npm_config_userconfig"), n.getenv("NPM_CONFIG_USERCONFIG"), filepath.Join(n.getenv("HOME"), ".npmrc"))
	files := []string{"/etc/npmrc", filepath.Join(program, "../../etc/npmrc"), user}
	if slices.ContainsFunc(n.filled.Write, func(folder string) bool { return within(program, folder) }) {
		files = slices.Delete(files, 1, 2)
	}
	for _, file := range files {
		for line := range strings.Lines(head(file, settingsBytes)) {
			key, value, _ := strings.Cut(line, "=")
			if key = strings.TrimSpace(key); key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry") {
				registries[key] = strings.Trim(value, " \t\r\n\"'")
			}
		}
	}
	registries["registry"] = cmp.Or(proc.Getenv(n.filled.Env, "NPM_CONFIG_REGISTRY"),
		n.getenv("npm_config_registry"), n.getenv("NPM_CONFIG_REGISTRY"), registries["registry"])
	for _, key := range slices.Sorted(maps.Keys(registries)) {
		n.env = append(n.env, "npm_config_"+key+"="+n.registry(registries[key]))
	}
	n.env = append(n.env, "npm_config_cache="+filepath.Join(cache, "npm"), "npm_config_update_notifier=false")
}

func (n *needs) uv(cache string) {
	const pypi = "https://pypi.org/simple"
	user := n.getenv("HOME")
	main, extra := pypi, []string{}
	for _, folder := range []string{"/etc", cmp.Or(n.getenv("XDG_CONFIG_HOME"), filepath.Join(user, ".config"))} {
		var settings struct {
			IndexURL string   `toml:"index-url"`
			Extra    []string `toml:"extra-index-url"`
			Index    []struct {
				URL               string
				Default, Explicit bool
			}
		}
		_ = toml.Unmarshal([]byte(head(filepath.Join(folder, "uv", "uv.toml"), settingsBytes)), &settings) // uv would not start either
		main, extra = cmp.Or(settings.IndexURL, main), append(settings.Extra, extra...)
		for _, index := range slices.Backward(settings.Index) {
			if index.Default {
				main = index.URL
			} else if !index.Explicit {
				extra = append([]string{index.URL}, extra...)
			}
		}
	}
	if main = cmp.Or(n.getenv("UV_DEFAULT_INDEX"), n.getenv("UV_INDEX_URL"), main); strings.TrimSuffix(main, "/") == pypi {
		n.registry("https://files.pythonhosted.org")
	}
	extra = append(strings.Fields(n.getenv("UV_INDEX")+" "+n.getenv("UV_EXTRA_INDEX_URL")), extra...)
	for i, address := range extra {
		if name, rest, named := strings.Cut(address, "="); named && !strings.Contains(name, "/") {
			address = rest
		}
		extra[i] = n.registry(address)
	}
	if len(extra) > 0 {
		n.env = append(n.env, "UV_INDEX="+strings.Join(extra, " "))
	}
	pythons := cmp.Or(n.getenv("UV_PYTHON_INSTALL_DIR"), filepath.Join(cmp.Or(n.getenv("XDG_DATA_HOME"), filepath.Join(user, ".local", "share")), "uv", "python"))
	if _, err := os.Stat(pythons); err == nil {
		n.paths = append(n.paths, pythons)
	} else {
		pythons = filepath.Join(cache, "uv-python")
	}
	n.env = append(n.env, "UV_DEFAULT_INDEX="+n.registry(main), "UV_PYTHON_INSTALL_DIR="+pythons, "UV_NO_CONFIG=1",
		"UV_CACHE_DIR="+filepath.Join(cache, "uv"), "UV_TOOL_DIR="+filepath.Join(cache, "uv-tools"))
}

// registry allows the host of a URL, and returns the URL without its login. One that cannot be read
// becomes an address that leads nowhere: a public registry may have another's package of the same name.
func (n *needs) registry(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return "https://unreadable-registry-setting.invalid/"
	}
	host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80"}[u.Scheme], "443"))
	if _, err := hosts.Parse(host); err == nil {
		n.hosts = append(n.hosts, host)
	}
	u.User, u.RawQuery = nil, ""
	return u.String()
}
