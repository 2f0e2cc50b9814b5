package egress

import (
	"context"
	"net"
	"os"
	"strings"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/mcpguard/mcpguard/internal/sys/hosts"
)

// RefuseLookups plays the sandbox's name server until conn or the proxy is closed. It knows no name,
// and is there only so that a client which ignores the proxy does not fail in silence.
func (p *Proxy) RefuseLookups(conn net.PacketConn) {
	defer context.AfterFunc(p.ctx, func() { _ = conn.Close() })()
	machine, _ := os.Hostname() // which programs look up with no wish to connect
	packet := make([]byte, 512)
	for {
		n, from, err := conn.ReadFrom(packet)
		if err != nil {
			return
		}
		var parser dnsmessage.Parser
		header, err := parser.Start(packet[:n])
		if err != nil || header.Response {
			continue
		}
		question, err := parser.Question()
		if err != nil {
			continue
		}
		to, err := hosts.ParseTarget(question.Name.String() + ":53")
		if err == nil && !strings.EqualFold(to.Host, machine) && (question.Type == dnsmessage.TypeA || question.Type == dnsmessage.TypeSRV) {
			p.report(Decision{Address: to.Host, Reason: "the server looked the name up itself, and a sandbox has no DNS; " +
				"turn on the server's option to use HTTPS_PROXY, or list a localhost port that leads to the host"})
		}
		header = dnsmessage.Header{ID: header.ID, Response: true, RecursionAvailable: true, RCode: dnsmessage.RCodeNameError}
		answer, _ := (&dnsmessage.Message{Header: header, Questions: []dnsmessage.Question{question}}).Pack()
		_, _ = conn.WriteTo(answer, from)
	}
}
