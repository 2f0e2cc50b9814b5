package suggest

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/tomledit"
)

// TOML is the draft as a table for config.toml, with its advice in comments.
func (d *Draft) TOML() string {
	var out strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&out, format+"\n", args...) }
	if d.Profile != "" {
		line("# A draft from the built-in profile %s. Check it, then put it in config.toml.", d.Profile)
	} else {
		line("# A draft from the server's definition and log. Check it, then put it in config.toml.")
		line("# Once the server has run with it, this command and `mcpguard status` show the hosts that it lacks.")
	}
	for _, note := range d.Notes {
		line("# %s", note)
	}
	line("[%s]", tomledit.Key("servers", d.Server, "sandbox"))
	line("read = %s", tomledit.Strings(d.Read))
	line("write = %s", tomledit.Strings(d.Write))
	if len(d.Refused) == 0 {
		line("hosts = %s", tomledit.Strings(d.Hosts))
	} else {
		line("hosts = [")
		for _, host := range d.Hosts {
			line("  %s,", tomledit.String(host))
		}
		line("  # The server tried these and was refused. Allow only those that you recognise.")
		for _, host := range d.Refused {
			line("  # %s,", tomledit.String(host))
		}
		line("]")
	}
	for _, name := range slices.Sorted(maps.Keys(d.Broker)) {
		line("%s = %s", tomledit.Key("broker", name), tomledit.Strings(d.Broker[name]))
	}
	if len(d.Unbrokered) > 0 {
		line("# The server still holds these secrets. If it sends one in an HTTPS header, name the API's host:")
	}
	for _, name := range d.Unbrokered {
		line(`# %s = ["api.example.com"]`, tomledit.Key("broker", name))
	}
	if d.Partial {
		line("partial = true")
	}
	return out.String()
}
