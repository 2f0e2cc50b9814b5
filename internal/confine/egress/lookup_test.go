package egress

import (
	"net"
	"os"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
)

func TestLookupsAreReportedAndGoNowhere(t *testing.T) {
	w := newWorld(t, nil)
	inside, err := net.ListenPacket("udp", "127.0.0.1:0")
	must(t, err)
	go w.proxy.RefuseLookups(inside)
	conn, err := net.Dial("udp", inside.LocalAddr().String())
	must(t, err)
	defer conn.Close()
	machine, _ := os.Hostname()
	for _, name := range []string{machine, "\x1b[2J.test", "Other.test"} {
		for _, kind := range []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA} {
			message := dnsmessage.Message{Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name + "."), Type: kind, Class: dnsmessage.ClassINET}}}
			packet, err := message.Pack()
			must(t, err)
			for cut := range len(packet) + 1 { // only the whole one is answered
				_, _ = conn.Write(packet[:cut])
			}
			n, err := conn.Read(packet)
			must(t, err)
			if must(t, message.Unpack(packet[:n])); message.RCode != dnsmessage.RCodeNameError {
				t.Errorf("%q: %v", name, message)
			}
		}
	}
	w.locked(func() {
		if len(w.decisions) != 1 || w.decisions[0].Address != "other.test" || w.decisions[0].Allowed || w.dialled != nil {
			t.Errorf("decided %+v, and dialled %v", w.decisions, w.dialled)
		}
	})
}
