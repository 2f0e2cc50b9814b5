package scan

import (
	"encoding/binary"
	"net/netip"
	"unsafe"

	"golang.org/x/sys/windows"
)

func listProcesses() ([]process, error) {
	me, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	listens, err := listening()
	if err != nil {
		return nil, err
	}
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()
	var all []process
	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err = windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		if args := arguments(entry.ProcessID, me.User.Sid); args != nil {
			all = append(all, process{int(entry.ProcessID), int(entry.ParentProcessID), args, listens[entry.ProcessID]})
		}
	}
	return all, nil
}

// arguments is nil for a process that is not owner's.
func arguments(pid uint32, owner *windows.SID) []string {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return nil
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	var token windows.Token
	if windows.OpenProcessToken(handle, windows.TOKEN_QUERY, &token) != nil {
		return nil
	}
	defer token.Close()
	if user, err := token.GetTokenUser(); err != nil || !user.User.Sid.Equals(owner) {
		return nil
	}
	line := new(struct {
		windows.NTUnicodeString
		_ [1 << 15]uint16 // the longest command line
	})
	if windows.NtQueryInformationProcess(handle, windows.ProcessCommandLineInformation, unsafe.Pointer(line), uint32(unsafe.Sizeof(*line)), nil) != nil { //nolint:gosec // the API takes an address
		return nil
	}
	args, _ := windows.DecomposeCommandLine(line.String())
	return args
}

func listening() (map[uint32][]netip.AddrPort, error) {
	listens := map[uint32][]netip.AddrPort{}
	// Offsets in MIB_TCPROW_OWNER_PID and MIB_TCP6ROW_OWNER_PID, which both end with the pid.
	for _, layout := range []struct{ family, size, address, addressEnd, port int }{{windows.AF_INET, 24, 4, 8, 8},
		{windows.AF_INET6, 56, 0, 16, 20}} {
		table, err := listenerTable(layout.family)
		if err != nil {
			return nil, err
		}
		for i := range int(binary.LittleEndian.Uint32(table)) {
			row := table[4+i*layout.size:][:layout.size]
			address, _ := netip.AddrFromSlice(row[layout.address:layout.addressEnd])
			pid := binary.LittleEndian.Uint32(row[layout.size-4:])
			listens[pid] = append(listens[pid],
				netip.AddrPortFrom(address.Unmap(), binary.BigEndian.Uint16(row[layout.port:])))
		}
	}
	return listens, nil
}

func listenerTable(family int) ([]byte, error) {
	const ownerPIDListener = 3 // TCP_TABLE_OWNER_PID_LISTENER
	getTable := windows.NewLazySystemDLL("iphlpapi.dll").NewProc("GetExtendedTcpTable")
	for size := uint32(4096); ; {
		table := make([]byte, size)
		code, _, _ := getTable.Call(uintptr(unsafe.Pointer(&table[0])), uintptr(unsafe.Pointer(&size)), 0, uintptr(family), ownerPIDListener, 0) //nolint:gosec // the API takes an address
		if code == 0 {
			return table, nil
		}
		if windows.Errno(code) != windows.ERROR_INSUFFICIENT_BUFFER {
			return nil, windows.Errno(code)
		}
	}
}
