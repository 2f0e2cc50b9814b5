package daemon

import (
	"io"
	"log/slog"
	"os"
	"runtime/debug"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// openLog returns the daemon's diagnostics. A daemon that cannot write them still runs.
func openLog(h home.Dir, background bool) (log *slog.Logger, closeLog func()) {
	var out io.Writer = os.Stderr
	closeLog = func() {}
	if background {
		file := &logFile{path: h.DaemonLog(), rename: os.Rename}
		file.open()
		out, closeLog = file, func() { _ = file.file.Close() }
	}
	return slog.New(slog.NewTextHandler(out, nil)), closeLog
}

// logFile keeps to two files of bounded size. slog writes one record at a time.
type logFile struct {
	path   string
	file   *os.File
	size   int64
	rename func(from, to string) error
}

func (l *logFile) open() {
	l.file, _ = os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if info, err := l.file.Stat(); err == nil {
		l.size = info.Size()
		_ = debug.SetCrashOutput(l.file, debug.CrashOptions{})
	}
}

func (l *logFile) Write(record []byte) (int, error) {
	if l.size > limits.DaemonLogBytes {
		_ = l.file.Close()
		// It has a handle of its own, and Windows renames no open file.
		_ = debug.SetCrashOutput(nil, debug.CrashOptions{})
		_ = l.rename(l.path, l.path+".1")
		l.open()
	}
	l.size += int64(len(record))
	return l.file.Write(record)
}
