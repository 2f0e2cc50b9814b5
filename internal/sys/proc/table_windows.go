package proc

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

func inspect(pid int) (process, bool) {
	snapshot, err := windows.CreateToolhelp32Snapshot(windows.TH32CS_SNAPPROCESS, 0)
	if err != nil {
		return process{}, false
	}
	defer func() { _ = windows.CloseHandle(snapshot) }()
	entry := windows.ProcessEntry32{Size: uint32(unsafe.Sizeof(windows.ProcessEntry32{}))}
	for err = windows.Process32First(snapshot, &entry); err == nil; err = windows.Process32Next(snapshot, &entry) {
		if int(entry.ProcessID) == pid {
			return process{Identity{pid, started(entry.ProcessID)}, int(entry.ParentProcessID),
				windows.UTF16ToString(entry.ExeFile[:]), false}, true
		}
	}
	return process{}, false
}

func started(pid uint32) int64 {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return 0
	}
	defer func() { _ = windows.CloseHandle(handle) }()
	var created, exited, kernel, user windows.Filetime
	_ = windows.GetProcessTimes(handle, &created, &exited, &kernel, &user)
	return created.Nanoseconds()
}

// Boot is empty: no Tree outlives its daemon here.
func Boot() string { return "" }

// Harden keeps this process out of Windows Error Reporting's dumps.
func Harden() error {
	windows.SetErrorMode(windows.SEM_FAILCRITICALERRORS | windows.SEM_NOGPFAULTERRORBOX)
	return nil
}
