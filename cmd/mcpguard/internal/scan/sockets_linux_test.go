package scan

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/confine/packages"
)

func TestListenersInAProcTree(t *testing.T) {
	root, files := t.TempDir(), map[string]string{"net/tcp": "  sl  local_address rem_address   st\n", "99/status": "cut short"}
	for i, p := range []struct {
		parent, uid             int
		command, address, state string
	}{
		{0, 7, "/My Tools/node|/x/my-MCP/index.js|--token|hunter", "0.0.0.0:1", "0A"},
		{0, 7, "npm exec weather@1.0.0 --key hunter", "", ""},
		{2, 7, "sh|-c|forecast", "", ""},
		{3, 7, "/bin/forecast", "[::]:4", "0A"},
		{0, 7, "python3|/opt/bin/notes|serve", "192.0.2.1:5", "0A"},
		{0, 7, "mcp", "127.0.0.2:6", "0A"},
		{0, 7, "mcp", "[::1]:7", "0A"},
		{0, 7, "mcp", "[::ffff:127.0.0.1]:8", "0A"},
		{0, 7, "mcp", "192.0.2.1:9", "01"},
		{0, 8, "mcp", "0.0.0.0:10", "0A"},
		{0, 7, "npm exec vite", "0.0.0.0:11", "0A"},
		{12, 7, "node|web.js", "0.0.0.0:12", "0A"},
	} {
		pid := fmt.Sprint(i + 1)
		files[pid+"/status"] = fmt.Sprintf("Name:\tx\nPPid:\t%d\nUid:\t%d\t0\t0\t0\n", p.parent, p.uid)
		files[pid+"/cmdline"] = strings.ReplaceAll(p.command+"|", "|", "\x00")
		if p.address == "" {
			continue
		}
		address, table, host := netip.MustParseAddrPort(p.address), "net/tcp", ""
		for word := range slices.Chunk(address.Addr().AsSlice(), 4) {
			host += fmt.Sprintf("%08X", binary.NativeEndian.Uint32(word))
		}
		if address.Addr().Is6() {
			table += "6"
		}
		files[table] += fmt.Sprintf(" 0: %s:%04X 00000000:0000 %s 0:0 0:0 0 %d 0 %s 1\n", host, address.Port(), p.state, p.uid, pid)
		must(t, os.MkdirAll(filepath.Join(root, pid, "fd"), 0o700))
		must(t, os.Symlink("socket:["+pid+"]", filepath.Join(root, pid, "fd", "3")))
	}
	write(t, root, files)
	place := homeWith(t, map[string]string{"config.toml": `
		servers.a = {command = "npx", args = ["-y", "weather@1.0.0"]}
		servers.b = {command = "notes", args = ["serve", "${cwd}"]}
		servers.c = {command = "node", args = ["${arg:1}"]}`})
	expect(t, place, func() ([]process, error) { return readProc(root, 7) },
		"listening:node:0.0.0.0:1", "listening:forecast:[::]:4", "listening:python3:192.0.2.1:5")
}

// It binds every address, so it runs only where that reaches nobody: under scripts/loopback-only.
func TestRealListener(t *testing.T) {
	if interfaces, err := net.Interfaces(); err != nil || os.Getenv("MCPGUARD_TEST_WILDCARD") == "" ||
		slices.ContainsFunc(interfaces, func(i net.Interface) bool { return i.Flags&(net.FlagUp|net.FlagLoopback) == net.FlagUp }) {
		t.Skip("run: MCPGUARD_TEST_WILDCARD=1 scripts/loopback-only go test ./internal/scan")
	}
	var want []string
	for _, address := range []string{"127.0.0.1:0", "0.0.0.0:0"} {
		socket, err := net.Listen("tcp4", address)
		must(t, err)
		defer socket.Close()
		want = []string{"listening:" + packages.Program(os.Args[0]) + ":" + socket.Addr().String()}
	}
	expect(t, homeWith(t, map[string]string{"config.toml": fmt.Sprintf("servers.a.command = %q", os.Args[0])}), listProcesses, want...)
}
