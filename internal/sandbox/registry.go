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

// Of the user's settings, only registries' addresses and cautions about packages enter a sandbox, never
// a login. A project's settings are not read: they would let its author, or the server, choose a host.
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
			switch key, value = strings.TrimSpace(key), strings.Trim(value, " \t\r\n\"'"); {
			case key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
				registries[key] = value
			case key == "ignore-scripts" || key == "before" || key == "min-release-age":
				n.env = slices.Insert(n.env, 0, "npm_config_"+strings.ReplaceAll(key, "-", "_")+"="+value) // the first counts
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
			Newest   string   `toml:"exclude-newer"`
			Extra    []string `toml:"extra-index-url"`
			Index    []struct {
				URL               string
				Default, Explicit bool
			}
		}
		if toml.Unmarshal([]byte(head(filepath.Join(folder, "uv", "uv.toml"), settingsBytes)), &settings) != nil {
			settings.IndexURL = "unreadable"
		}
		if settings.Newest != "" {
			n.env = slices.Insert(n.env, 0, "UV_EXCLUDE_NEWER="+settings.Newest)
		}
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
	// Not UV_DEFAULT_INDEX, which would overrule an --index-url in the server's arguments.
	n.env = append(n.env, "UV_INDEX_URL="+n.registry(main), "UV_PYTHON_INSTALL_DIR="+pythons,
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
