package desktop

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/godbus/dbus/v5"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/internal/testkit/keychaintest"
)

// listener is a desktop's notification service.
type listener struct {
	abilities []string
	heard     chan [2]string
}

func (l listener) GetCapabilities() ([]string, *dbus.Error) { return l.abilities, nil }

func (l listener) Notify(_ string, _ uint32, _, title, body string, _ []string, _ map[string]dbus.Variant, _ int32) (uint32, *dbus.Error) {
	l.heard <- [2]string{title, body}
	return 1, nil
}

func TestTextArrivesAsText(t *testing.T) {
	const hostile = "<a href=\"x\">&lt;</a>\n$(id)\x00\xff\u202e"
	for name, c := range map[string]struct{ ability, body, want string }{
		"markup": {"body-markup", hostile, "&lt;a href=\"x\"&gt;&amp;lt;&lt;/a&gt;\n" + `$(id)\x00\xff\u202e`},
		"plain":  {"body", hostile, "<a href=\"x\">&lt;</a>\n" + `$(id)\x00\xff\u202e`},
		"long":   {"body", strings.Repeat("é", 1<<20), strings.Repeat("é", limits.NotificationBodyRunes-1) + "…"},
	} {
		t.Run(name, func(t *testing.T) {
			keychaintest.New(t).StartBus()
			conn, err := dbus.Connect(os.Getenv("DBUS_SESSION_BUS_ADDRESS"), dbus.WithContext(t.Context()))
			if err != nil {
				t.Fatal(err)
			}
			l := listener{[]string{c.ability}, make(chan [2]string, 1)}
			if err := conn.Export(l, servicePath, service); err != nil {
				t.Fatal(err)
			}
			if _, err := conn.RequestName(service, 0); err != nil {
				t.Fatal(err)
			}
			NewNotifier().Show("one\nline", c.body)
			select {
			case got := <-l.heard:
				if want := [2]string{`one\nline`, c.want}; got != want {
					t.Errorf("got %q; want %q", got, want)
				}
			case <-time.After(deadline):
				t.Fatal("nothing arrived")
			}
		})
	}
}
