package proc

import (
	"errors"
	"os/exec"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Tree is a child and everything that it starts: a job, which Windows ends if the daemon dies.
type Tree struct {
	Root Identity `json:"root"`

	job, root windows.Handle
}

var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

// StartTree starts a Command as the root of a tree. It runs only once it is inside the job.
func StartTree(cmd *exec.Cmd, _ Heritage) (*Tree, error) {
	cmd.SysProcAttr.CreationFlags |= windows.CREATE_SUSPENDED
	if err := Start(cmd); err != nil {
		return nil, err
	}
	root, _ := inspect(cmd.Process.Pid)
	tree := &Tree{Root: Identity{cmd.Process.Pid, root.Started}}
	if err := tree.confine(); err != nil {
		tree.End(func() {}, 0)
		return nil, errors.Join(err, cmd.Process.Kill(), cmd.Process.Release())
	}
	return tree, nil
}

func (t *Tree) confine() (err error) {
	t.job, err = windows.CreateJobObject(nil, nil)
	if err != nil {
		return err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	if _, err = windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits))); err != nil { //nolint:gosec // the API takes an address
		return err
	}
	const access = windows.PROCESS_SET_QUOTA | windows.PROCESS_TERMINATE | windows.PROCESS_SUSPEND_RESUME | windows.SYNCHRONIZE
	t.root, err = windows.OpenProcess(access, false, uint32(t.Root.PID)) //nolint:gosec // a pid
	if err != nil {
		return err
	}
	if err = windows.AssignProcessToJobObject(t.job, t.root); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(t.root)); status != 0 {
		return windows.NTStatus(status) //nolint:gosec // a 32-bit status
	}
	return nil
}

// End calls ask, which should tell the tree to go, and ends what is left after grace.
func (t *Tree) End(ask func(), grace time.Duration) {
	ask()
	if t.root != 0 {
		_, _ = windows.WaitForSingleObject(t.root, uint32(grace.Milliseconds())) //nolint:gosec // seconds at most
		_ = windows.CloseHandle(t.root)
	}
	if t.job != 0 {
		_ = windows.CloseHandle(t.job)
	}
}
