package scan

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

func listProcesses() ([]process, error) { return readProc("/proc", os.Getuid()) }

// readProc lists one user's processes, each with the TCP addresses that it listens on.
func readProc(root string, uid int) ([]process, error) {
	sockets := map[string]netip.AddrPort{}
	for _, name := range []string{"tcp", "tcp6"} {
		table, err := os.ReadFile(filepath.Join(root, "net", name))
		if err != nil && (name == "tcp" || !errors.Is(err, fs.ErrNotExist)) { // IPv6 may be off
			return nil, err
		}
		addListening(sockets, string(table))
	}
	entries, err := os.ReadDir(root)
	var all []process
	for _, entry := range entries {
		// A process may end at any moment, so what cannot be read of one is left out.
		dir := filepath.Join(root, entry.Name())
		pid, notPID := strconv.Atoi(entry.Name())
		if notPID != nil {
			continue
		}
		status, _ := os.ReadFile(filepath.Join(dir, "status"))
		if statusNumber(string(status), "Uid") != uid {
			continue
		}
		line, _ := os.ReadFile(filepath.Join(dir, "cmdline"))
		p := process{
			pid: pid, parent: statusNumber(string(status), "PPid"),
			args: strings.Split(strings.TrimRight(string(line), "\x00"), "\x00"),
		}
		files, _ := os.ReadDir(filepath.Join(dir, "fd"))
		for _, file := range files {
			target, _ := os.Readlink(filepath.Join(dir, "fd", file.Name()))
			if address, ok := sockets[target]; ok {
				p.listens = append(p.listens, address)
			}
		}
		all = append(all, p)
	}
	return all, err
}

// statusNumber is the first number of a line in a process's status, or -1.
func statusNumber(status, key string) int {
	_, rest, _ := strings.Cut(status, "\n"+key+":\t")
	n, err := strconv.Atoi(rest[:max(strings.IndexAny(rest, "\t\n"), 0)])
	if err != nil {
		return -1
	}
	return n
}

// addListening files a socket table's listeners under the name that a descriptor's link gives them.
func addListening(sockets map[string]netip.AddrPort, table string) {
	const local, state, inode, listening = 1, 3, 9, "0A"
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= inode || fields[state] != listening {
			continue
		}
		host, hexPort, _ := strings.Cut(fields[local], ":")
		var raw []byte
		for ; len(host) >= 8; host = host[8:] { // 32-bit words in the machine's byte order
			word, _ := strconv.ParseUint(host[:8], 16, 32)
			raw = binary.NativeEndian.AppendUint32(raw, uint32(word))
		}
		port, err := strconv.ParseUint(hexPort, 16, 16)
		if address, ok := netip.AddrFromSlice(raw); ok && err == nil {
			sockets["socket:["+fields[inode]+"]"] = netip.AddrPortFrom(address.Unmap(), uint16(port))
		}
	}
}
