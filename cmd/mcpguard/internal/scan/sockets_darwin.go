package scan

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

func listProcesses() ([]process, error) {
	table, err := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	if err != nil {
		return nil, err
	}
	listens, err := listening()
	if err != nil {
		return nil, fmt.Errorf("lsof: %w", err)
	}
	all := make([]process, len(table))
	for i := range table {
		pid := int(table[i].Proc.P_pid)
		all[i] = process{pid, int(table[i].Eproc.Ppid), arguments(pid), listens[pid]}
	}
	return all, nil
}

// arguments reads a count, the program's path, padding and then the arguments. The environment follows them.
func arguments(pid int) []string {
	raw, err := unix.SysctlRaw("kern.procargs2", pid)
	if err != nil || len(raw) < 4 {
		return nil
	}
	_, rest, _ := strings.Cut(string(raw[4:]), "\x00")
	words := strings.Split(strings.TrimLeft(rest, "\x00"), "\x00")
	return words[:min(len(words), int(binary.NativeEndian.Uint32(raw)))]
}

// listening asks the system's lsof, since the socket table has no stable layout outside C. -n keeps it from DNS.
func listening() (map[int][]netip.AddrPort, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "/usr/sbin/lsof", "-nPw", "-a", "-u", strconv.Itoa(os.Getuid()), "-iTCP",
		"-sTCP:LISTEN", "-Fpn").Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 && len(exit.Stderr) == 0 {
		err = nil // nothing listens
	}
	listens, pid := map[int][]netip.AddrPort{}, 0
	for line := range strings.Lines(string(out)) {
		switch value := strings.TrimSpace(line[1:]); line[0] {
		case 'p':
			pid, _ = strconv.Atoi(value)
		case 'n':
			if address, err := netip.ParseAddrPort(strings.Replace(value, "*", "0.0.0.0", 1)); err == nil {
				listens[pid] = append(listens[pid], address)
			}
		}
	}
	return listens, err
}
