package results

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// Spool holds the whole of each result that Cap cut.
type Spool struct{ Home home.Dir }

func (s Spool) folder() string { return filepath.Join(string(s.Home), "results") }

// Keep writes a private file with a name that cannot be guessed, in place of the oldest if the spool is full.
func (s Spool) Keep(whole []byte) (string, error) {
	if err := os.MkdirAll(s.folder(), 0o700); err != nil {
		return "", err
	}
	s.prune(limits.SpoolFiles-1, limits.SpoolBytes-int64(len(whole)))
	path := filepath.Join(s.folder(), rand.Text()+".txt")
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return "", err
	}
	_, err = file.Write(whole)
	if err = errors.Join(err, file.Close()); err != nil {
		_ = os.Remove(path)
		return "", err
	}
	return path, nil
}

// Expire removes the files that have had their time.
func (s Spool) Expire() { s.prune(limits.SpoolFiles, limits.SpoolBytes) }

func (s Spool) prune(files int, bytes int64) {
	entries, _ := os.ReadDir(s.folder())
	var found []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && filepath.Ext(info.Name()) == ".txt" {
			found = append(found, info)
		}
	}
	slices.SortFunc(found, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for i, info := range found {
		if bytes -= info.Size(); bytes < 0 || i >= files || time.Since(info.ModTime()) > limits.SpoolLife {
			_ = os.Remove(filepath.Join(s.folder(), info.Name()))
		}
	}
}
