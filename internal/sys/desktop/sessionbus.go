//go:build !darwin && !windows

package desktop

import (
	"fmt"
	"os"
	"strings"

	"github.com/godbus/dbus/v5"
)

// BusAddress lists the places to try, in order. An address that was given is the only one:
// falling back from it could reach the keyring of another session.
func BusAddress() string { return address(os.Getenv, fmt.Sprintf("/run/user/%d", os.Getuid())) }

func address(getenv func(string) string, runtimeDir string) string {
	if given := getenv("DBUS_SESSION_BUS_ADDRESS"); given != "" && !strings.HasPrefix(given, "autolaunch:") {
		return given
	}
	var addresses []string
	for _, dir := range []string{getenv("XDG_RUNTIME_DIR"), runtimeDir} {
		if dir != "" {
			addresses = append(addresses, "unix:path="+dbus.EscapeBusAddressValue(dir+"/bus"))
		}
	}
	return strings.Join(addresses, ";")
}
