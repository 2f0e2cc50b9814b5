//go:build unix

package team

import (
	"fmt"
	"os"
	"runtime"
	"syscall"
)

func adminFolder() string {
	if runtime.GOOS == "darwin" {
		return "/Library/Application Support/mcpguard"
	}
	return "/etc/mcpguard"
}

// administrator is the owner of a policy. Tests, which may not be root, take its place.
var administrator = 0

// administrators fails unless root alone can change a file or folder.
func administrators(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || int(stat.Uid) != administrator || info.Mode()&0o022 != 0 {
		return fmt.Errorf("%s must belong to root, and be writable by nobody else", path)
	}
	return nil
}
