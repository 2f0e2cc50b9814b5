package proc

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/windows"
)

const defaultPath = ""

func spellings(path string, env []string) []string {
	var paths []string
	for _, ext := range filepath.SplitList(cmp.Or(Getenv(env, "PATHEXT"), ".COM;.EXE;.BAT;.CMD")) {
		if strings.EqualFold(filepath.Ext(path), ext) {
			return []string{path}
		}
		paths = append(paths, path+ext)
	}
	return paths
}

func adapt(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NO_WINDOW}
	if ext := strings.ToLower(filepath.Ext(cmd.Path)); ext != ".cmd" && ext != ".bat" {
		return
	}
	system, err := windows.GetSystemDirectory()
	if err == nil {
		cmd.SysProcAttr.CmdLine, err = BatchLine(cmd.Path, cmd.Args[1:])
	}
	cmd.Path, cmd.Err = filepath.Join(system, "cmd.exe"), err
}

// Umask is zero: Windows has none.
func Umask() int { return 0 }

// StartDetached starts a child without a console, and outside the editor's job where the job allows that.
func StartDetached(cmd *exec.Cmd) error {
	const detached = windows.DETACHED_PROCESS | windows.CREATE_NEW_PROCESS_GROUP
	outside := &exec.Cmd{
		Path: cmd.Path, Args: cmd.Args, Env: cmd.Env, Dir: cmd.Dir, Stdout: cmd.Stdout, Stderr: cmd.Stderr,
	}
	outside.SysProcAttr = &syscall.SysProcAttr{CreationFlags: detached | windows.CREATE_BREAKAWAY_FROM_JOB}
	if Start(outside) == nil {
		cmd.Process = outside.Process
		return nil
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: detached}
	return Start(cmd)
}
