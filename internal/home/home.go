// Package home names the files under mcpguard's one folder.
package home

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Dir is the absolute path of an mcpguard home.
type Dir string

// Find returns the home named by the --home flag, by MCPGUARD_HOME, or ~/.mcpguard.
// Editors strip the environment, so the default may depend on nothing but HOME.
func Find(flag string) (Dir, error) {
	path := flag
	if path == "" {
		path = os.Getenv("MCPGUARD_HOME")
	}
	if path == "" {
		user, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot find your home folder: %w; set HOME or pass --home", err)
		}
		path = filepath.Join(user, ".mcpguard")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", fmt.Errorf("cannot resolve mcpguard's home: %w", err)
	}
	return Dir(path), nil
}

// Create makes the home if it is missing, and closes it to other users.
func (d Dir) Create() error {
	if err := os.MkdirAll(string(d), 0o700); err != nil {
		return fmt.Errorf("cannot create mcpguard's home: %w; choose another with --home", err)
	}
	info, err := os.Stat(string(d))
	if err != nil || runtime.GOOS == "windows" || info.Mode().Perm()&0o077 == 0 {
		return err
	}
	if info.Mode()&os.ModeSticky != 0 {
		return fmt.Errorf("%s is shared with other users; give --home a folder of its own", d)
	}
	if err := os.Chmod(string(d), 0o700); err != nil { //nolint:gosec // a folder needs its search bit
		return fmt.Errorf("%s is open to other users: %w; choose a folder that you own with --home", d, err)
	}
	return nil
}

// Config is the user's config file.
func (d Dir) Config() string { return d.join("config.toml") }

// Audit is the folder of the audit log.
func (d Dir) Audit() string { return d.join("audit") }

// Keystore is the folder of the keystore's own files.
func (d Dir) Keystore() string { return d.join("keystore") }

// State is a file or folder that only mcpguard writes.
func (d Dir) State(name string) string { return d.join("state", name) }

// Socket is where the daemon listens.
func (d Dir) Socket() string { return d.join("daemon.sock") }

// Doors is the folder of the sockets by which agents behind `run` reach their servers.
func (d Dir) Doors() string { return d.join("doors") }

// Walled reports whether this process is behind a wall that closes the home.
func (d Dir) Walled() bool {
	folder, err := os.Open(string(d))
	if err == nil {
		_ = folder.Close()
	}
	_, doors := os.Stat(d.Doors())
	return errors.Is(err, fs.ErrPermission) && doors == nil
}

// Lock is held by the running daemon.
func (d Dir) Lock() string { return d.join("daemon.lock") }

// DaemonLog holds the daemon's diagnostics.
func (d Dir) DaemonLog() string { return d.join("daemon.log") }

func (d Dir) join(names ...string) string {
	return filepath.Join(append([]string{string(d)}, names...)...)
}
