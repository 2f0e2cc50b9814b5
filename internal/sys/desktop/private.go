package desktop

import (
	"crypto/rand"
	"fmt"
	"html"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// BrowseSecret opens a link that holds a secret. Every user can read a process's arguments, so the
// browser is given a private file in folder, which sends it on.
func BrowseSecret(link, folder string, env []string) (opened bool, err error) {
	earlier, _ := os.ReadDir(folder)
	for _, entry := range earlier {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > limits.PageLink {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	path := filepath.Join(folder, rand.Text()+".html")
	page := fmt.Appendf(nil, `<!doctype html><title>mcpguard</title><meta http-equiv="refresh" content="0;url=%s">`, html.EscapeString(link))
	if err := disk.Write(path, page); err != nil {
		return false, fmt.Errorf("cannot hand the link to a browser: %w; use --print", err)
	}
	if Browse(&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}, env) {
		return true, nil
	}
	return false, os.Remove(path)
}
