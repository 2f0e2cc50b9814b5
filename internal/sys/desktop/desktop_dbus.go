//go:build !darwin && !windows

package desktop

import (
	"context"
	"slices"
	"strings"

	"github.com/godbus/dbus/v5"
)

const (
	service                      = "org.freedesktop.Notifications"
	servicePath  dbus.ObjectPath = "/org/freedesktop/Notifications"
	usualTimeout int32           = -1
)

var escapeMarkup = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func sender() func(ctx context.Context, title, body string) error {
	address := BusAddress()
	return func(ctx context.Context, title, body string) error {
		conn, err := dbus.Connect(address, dbus.WithContext(ctx))
		if err != nil {
			return err
		}
		defer func() { _ = conn.Close() }()
		object := conn.Object(service, servicePath)
		// A title is never markup. A body is, unless the desktop says otherwise.
		var abilities []string
		err = object.CallWithContext(ctx, service+".GetCapabilities", 0).Store(&abilities)
		if err != nil || slices.Contains(abilities, "body-markup") {
			body = escapeMarkup.Replace(body)
		}
		return object.CallWithContext(ctx, service+".Notify", 0,
			"mcpguard", uint32(0), "", title, body, []string{}, map[string]dbus.Variant{}, usualTimeout).Err
	}
}
