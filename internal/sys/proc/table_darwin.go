package proc

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

func markChildren() (mark uint64, unmark func()) { return 0, func() {} }

func (t *Tree) kin() func(process) bool { return t.sameSession() }

func processes() []process {
	table, _ := unix.SysctlKinfoProcSlice("kern.proc.uid", os.Getuid())
	all := make([]process, len(table))
	for i := range table {
		all[i] = fromKinfo(&table[i])
	}
	return all
}

func inspect(pid int) (process, bool) {
	info, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return process{}, false
	}
	return fromKinfo(info), true
}

func fromKinfo(info *unix.KinfoProc) process {
	const zombie = 5 // SZOMB
	p := &info.Proc
	return process{
		Identity{int(p.P_pid), p.P_starttime.Nano()}, int(info.Eproc.Ppid), unix.ByteSliceToString(p.P_comm[:]),
		p.P_stat == zombie,
	}
}

// Boot tells this run of the system from every other, since pids begin again.
func Boot() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

// Harden keeps this process's memory from core dumps and debuggers.
func Harden() error {
	return errors.Join(unix.Setrlimit(unix.RLIMIT_CORE, &unix.Rlimit{}), unix.PtraceDenyAttach())
}
