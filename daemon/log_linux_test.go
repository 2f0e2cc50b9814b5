package daemon

import (
	"os"
	"path/filepath"
	"runtime/debug"
	"syscall"
	"testing"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func TestLogRotatesWhereNoOpenFileCanBeRenamed(t *testing.T) {
	asWindows := func(from, to string) error {
		open, _ := filepath.Glob("/proc/self/fd/*")
		for _, fd := range open {
			if target, _ := os.Readlink(fd); target == from {
				return syscall.EBUSY
			}
		}
		return os.Rename(from, to)
	}
	l := &logFile{path: filepath.Join(t.TempDir(), "daemon.log"), rename: asWindows}
	l.open()
	defer func() { _, _ = l.file.Close(), debug.SetCrashOutput(nil, debug.CrashOptions{}) }()
	_, _ = l.Write(make([]byte, limits.DaemonLogBytes+1))
	_, _ = l.Write([]byte("next"))
	if text, _ := os.ReadFile(l.path); string(text) != "next" {
		t.Errorf("the log has %d bytes", len(text))
	}
}
