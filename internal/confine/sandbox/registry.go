package sandbox

import (
	"cmp"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Of the user's settings, only registries' addresses, whom to trust and cautions about packages enter a
// sandbox, and no login unless it only downloads. A project's settings are not read: they would let its
// author, or the server, choose a host.
const settingsBytes = 1 << 20

var etc = "/etc" // only tests change it

func (n *needs) getenv(name string) string { return proc.Getenv(n.session, name) }

func (n *needs) npm(program, cache string) {
	registries := map[string]string{"registry": "https://registry.npmjs.org/"}
	user := cmp.Or(n.getenv("npm_config_userconfig"), n.getenv("NPM_CONFIG_USERCONFIG"),
		filepath.Join(n.getenv("HOME"), ".npmrc"))
	files := []string{etc + "/npmrc", filepath.Join(program, "../../etc/npmrc"), user}
	if slices.ContainsFunc(n.filled.Write, func(folder string) bool { return within(program, folder) }) {
		files = slices.Delete(files, 1, 2)
	}
	trust := map[string]string{}
	for _, file := range files {
		var listed []string
		own := map[string]string{}
		for line := range strings.Lines(head(file, settingsBytes)) {
			key, value, _ := strings.Cut(line, "=")
			key, value = strings.TrimSpace(key), strings.Trim(value, " \t\r\n\"'")
			if n.filled.Downloads {
				n.npmLogin(key, value)
			}
			switch {
			case key == "registry" || strings.HasPrefix(key, "@") && strings.HasSuffix(key, ":registry"):
				registries[key] = n.expanded(value)
			case key == "https-proxy" || key == "proxy" && own["proxy"] == "":
				own["proxy"], n.proxy = value, os.Expand(value, n.getenv)
			case key == "noproxy":
				n.unproxied = value
			case key == "ca[]":
				listed = append(listed, value)
				own["ca"] = strings.Join(listed, "\n\n") // how a variable holds a list
			case key == "ca" || key == "cafile" || key == "strict-ssl":
				own[key] = value
			case key == "ignore-scripts" || key == "before" || key == "min-release-age":
				// The first counts.
				n.env = slices.Insert(n.env, 0, "npm_config_"+strings.ReplaceAll(key, "-", "_")+"="+value)
			}
		}
		if own["ca"] != "" { // or the system's cafile would overrule the user's list
			delete(trust, "cafile")
		}
		maps.Copy(trust, own)
	}
	n.npmTrust(trust)
	for _, entry := range slices.Backward(n.session) {
		name, value, _ := strings.Cut(entry, "=")
		key, forNPM := strings.CutPrefix(strings.ToLower(name), "npm_config_")
		if !forNPM || !n.filled.Downloads {
			continue
		}
		if strings.HasSuffix(key, ":registry") {
			registries[key] = value
		} else if strings.HasPrefix(key, "//") {
			n.env = append(n.env, entry)
		}
	}
	if n.filled.Downloads {
		n.paths = append(n.paths, files...)
		n.env = append(n.env, "npm_config_userconfig="+user)
	}
	registries["registry"] = cmp.Or(proc.Getenv(n.filled.Env, "NPM_CONFIG_REGISTRY"),
		n.getenv("npm_config_registry"), n.getenv("NPM_CONFIG_REGISTRY"), registries["registry"])
	for _, key := range slices.Sorted(maps.Keys(registries)) {
		n.env = append(n.env, "npm_config_"+key+"="+n.registry(registries[key]))
	}
	n.env = append(n.env, "npm_config_cache="+filepath.Join(cache, "npm"), "npm_config_update_notifier=false")
}

// npmLogin passes on what a line of npm's settings refers to: variables, and a client's certificate.
func (n *needs) npmLogin(key, value string) {
	os.Expand(key+" "+value, func(name string) string {
		if name = strings.TrimSuffix(name, "?"); n.getenv(name) != "" {
			n.env = append(n.env, name+"="+n.getenv(name))
		}
		return ""
	})
	if strings.HasSuffix(key, ":certfile") || strings.HasSuffix(key, ":keyfile") {
		n.paths = append(n.paths, n.expanded(value))
	}
}

// expanded fills in variables, which may hold a login.
func (n *needs) expanded(value string) string {
	if n.filled.Downloads {
		return os.Expand(value, n.getenv)
	}
	return value
}

// uvLogin gives a named index the login that uv would find in the environment.
func (n *needs) uvLogin(name, address string) string {
	prefix := "UV_INDEX_" + strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(name))
	u, err := url.Parse(address)
	if user, password := n.getenv(prefix+"_USERNAME"), n.getenv(prefix+"_PASSWORD"); err == nil && user+password != "" {
		u.User = url.UserPassword(user, password)
		return u.String()
	}
	return address
}

// uvIndex reads an index as a variable has it, with or without a name.
func (n *needs) uvIndex(text string) string {
	if name, address, named := strings.Cut(text, "="); named && !strings.Contains(name, "/") {
		return n.uvLogin(name, address)
	}
	return text
}

// npmTrust passes on whom npm trusts. The proxy replaces the cafile with a copy that the server can read.
func (n *needs) npmTrust(settings map[string]string) {
	settings["ca"] = strings.ReplaceAll(settings["ca"], `\n`, "\n")
	settings["cafile"] = os.Expand(settings["cafile"], n.getenv)
	for _, key := range []string{"ca", "cafile", "strict-ssl"} {
		name := "npm_config_" + strings.ReplaceAll(key, "-", "_")
		value := cmp.Or(proc.Getenv(n.filled.Env, strings.ToUpper(name)),
			n.getenv(name), n.getenv(strings.ToUpper(name)), settings[key])
		if rest, inHome := strings.CutPrefix(value, "~/"); inHome {
			value = filepath.Join(n.getenv("HOME"), rest)
		}
		if value != "" {
			n.env = append(n.env, name+"="+value)
		}
	}
}

// uvTrust passes on whom uv trusts. The files that SSL_CERT_FILE and SSL_CERT_DIR name are the proxy's to copy.
func (n *needs) uvTrust(settings map[string]string) {
	for _, name := range []string{"UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_INSECURE_HOST"} {
		value := cmp.Or(n.getenv(name), settings[name])
		if value != "" {
			n.env = append(n.env, name+"="+value)
		}
		if on, _ := strconv.ParseBool(value); on {
			n.systemTrust = true
		}
	}
}

func (n *needs) uv(cache string) {
	const pypi = "https://pypi.org/simple"
	user := n.getenv("HOME")
	main, extra, trust := pypi, []string{}, map[string]string{}
	for _, folder := range []string{etc, cmp.Or(n.getenv("XDG_CONFIG_HOME"), filepath.Join(user, ".config"))} {
		var settings struct {
			IndexURL string   `toml:"index-url"`
			Newest   string   `toml:"exclude-newer"`
			Extra    []string `toml:"extra-index-url"`
			Native   *bool    `toml:"native-tls"`
			System   *bool    `toml:"system-certs"`
			Insecure []string `toml:"allow-insecure-host"`
			Index    []struct {
				Name, URL         string
				Default, Explicit bool
			}
		}
		if toml.Unmarshal([]byte(head(filepath.Join(folder, "uv", "uv.toml"), settingsBytes)), &settings) != nil {
			settings.IndexURL = "unreadable"
		}
		for name, on := range map[string]*bool{"UV_NATIVE_TLS": settings.Native, "UV_SYSTEM_CERTS": settings.System} {
			if on != nil {
				trust[name] = strconv.FormatBool(*on)
			}
		}
		trust["UV_INSECURE_HOST"] = strings.TrimSpace(trust["UV_INSECURE_HOST"] + " " +
			strings.Join(settings.Insecure, " "))
		if settings.Newest != "" {
			n.env = slices.Insert(n.env, 0, "UV_EXCLUDE_NEWER="+settings.Newest)
		}
		main, extra = cmp.Or(settings.IndexURL, main), append(settings.Extra, extra...)
		for _, index := range slices.Backward(settings.Index) {
			index.URL = n.uvLogin(index.Name, index.URL)
			if index.Default {
				main = index.URL
			} else if !index.Explicit {
				extra = append([]string{index.URL}, extra...)
			}
		}
	}
	n.uvTrust(trust)
	main = cmp.Or(n.uvIndex(n.getenv("UV_DEFAULT_INDEX")), n.getenv("UV_INDEX_URL"), main)
	if strings.TrimSuffix(main, "/") == pypi {
		n.registry("https://files.pythonhosted.org")
	}
	extra = append(strings.Fields(n.getenv("UV_INDEX")+" "+n.getenv("UV_EXTRA_INDEX_URL")), extra...)
	for i, address := range extra {
		extra[i] = n.registry(n.uvIndex(address))
	}
	if len(extra) > 0 {
		n.env = append(n.env, "UV_INDEX="+strings.Join(extra, " "))
	}
	data := filepath.Join(cmp.Or(n.getenv("XDG_DATA_HOME"), filepath.Join(user, ".local", "share")), "uv")
	if n.filled.Downloads {
		netrc := cmp.Or(n.getenv("NETRC"), filepath.Join(user, ".netrc"))
		logins := cmp.Or(n.getenv("UV_CREDENTIALS_DIR"), filepath.Join(data, "credentials"))
		n.paths, n.env = append(n.paths, netrc, logins), append(n.env, "NETRC="+netrc, "UV_CREDENTIALS_DIR="+logins)
	}
	pythons := cmp.Or(n.getenv("UV_PYTHON_INSTALL_DIR"), filepath.Join(data, "python"))
	if _, err := os.Stat(pythons); err == nil {
		n.paths = append(n.paths, pythons)
	} else {
		pythons = filepath.Join(cache, "uv-python")
	}
	// Not UV_DEFAULT_INDEX, which would overrule an --index-url in the server's arguments.
	n.env = append(n.env, "UV_INDEX_URL="+n.registry(main), "UV_PYTHON_INSTALL_DIR="+pythons,
		"UV_CACHE_DIR="+filepath.Join(cache, "uv"), "UV_TOOL_DIR="+filepath.Join(cache, "uv-tools"))
}

// registry allows the host of a URL, and returns the URL, for a server without its login. One that cannot be
// read becomes an address that leads nowhere: a public registry may have another's package of the same name.
func (n *needs) registry(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" {
		return "https://unreadable-registry-setting.invalid/"
	}
	host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), map[string]string{"http": "80"}[u.Scheme], "443"))
	if _, err := hosts.Parse(host); err == nil {
		n.hosts = append(n.hosts, host)
	}
	if !n.filled.Downloads {
		u.User, u.RawQuery = nil, ""
	}
	return u.String()
}
