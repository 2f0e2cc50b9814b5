//go:build unix

package editors

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

func wrapGitHub(d *Draft) error {
	_, err := d.Wrap(d.Entry("", "github"), connect("github"))
	return err
}

func TestEditKeepsLinkModeAndOwner(t *testing.T) {
	p := place(t)
	target, link := write(filepath.Join(p.Home, "dotfiles/mcp.json"), fixture(cursor)), filepath.Join(p.Home, "link")
	check(errors.Join(os.Symlink("dotfiles/mcp.json", link), os.Chmod(target, 0o640))) //nolint:gosec // the mode under test
	_ = os.Chown(target, 1234, 1234)                                                   // as root
	write(filepath.Join(p.Home, "dotfiles", disk.TempPrefix(target)+"1"), secret)
	before := must(os.Stat(target))
	check(Open(p, cursor.name, link, "").Edit(t.Context(), wrapGitHub))
	after := must(os.Stat(target))
	if must(os.Readlink(link)) != "dotfiles/mcp.json" || after.Mode() != 0o640 || !strings.Contains(read(target), "mcpguard") ||
		after.Sys().(*syscall.Stat_t).Uid != before.Sys().(*syscall.Stat_t).Uid {
		t.Errorf("%+v", after)
	}
	if left := must(os.ReadDir(filepath.Dir(target))); len(left) != 1 {
		t.Errorf("left %v", left)
	}
}

func TestWriteInBetweenIsNotLost(t *testing.T) {
	f, calls := open(t, claudeCode, fixture(claudeCode)), 0
	check(f.Edit(t.Context(), func(d *Draft) error {
		if calls++; calls == 1 {
			write(f.Path, strings.Replace(fixture(claudeCode), "41", "42", 1))
		}
		return wrapGitHub(d)
	}))
	if got := read(f.Path); calls != 2 || !strings.Contains(got, `"numStartups": 42`) || !strings.Contains(got, "mcpguard") {
		t.Errorf("%d calls:\n%s", calls, got)
	}
	err := f.Edit(t.Context(), func(d *Draft) error {
		write(f.Path, read(f.Path)+" ")
		_, err := d.Wrap(d.Entry("", "github"), connect("other"))
		return err
	})
	if !strings.Contains(fmt.Sprint(err), "keeps changing") || strings.Contains(read(f.Path), "other") {
		t.Errorf("got %v", err)
	}
}

func TestEditTakesTheEditorsLock(t *testing.T) {
	for _, ed := range []*editor{claudeCode, cline} {
		f := open(t, ed, fixture(ed))
		check(os.Mkdir(f.Path+".lock", 0o700))
		ctx, cancel := context.WithTimeout(t.Context(), 2*lockPoll)
		err := f.Edit(ctx, wrapGitHub)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) || read(f.Path) != fixture(ed) {
			t.Errorf("%s, held: %v", ed.name, err)
		}
		check(os.Chtimes(f.Path+".lock", time.Time{}, time.Now().Add(-2*lockStale)))
		check(f.Edit(t.Context(), func(d *Draft) error {
			if os.Mkdir(f.Path+".lock", 0o700) == nil {
				t.Errorf("%s could take the lock", ed.name)
			}
			return wrapGitHub(d)
		}))
		check(os.Mkdir(f.Path+".lock", 0o700))
	}
}

func TestEditRefuses(t *testing.T) {
	for want, spoil := range map[string]func(path string) error{
		"read-only":      func(path string) error { return os.Chmod(path, 0o400) },
		"hard link":      func(path string) error { return os.Link(path, path+"2") },
		"regular file":   func(path string) error { return errors.Join(os.Remove(path), syscall.Mkfifo(path, 0o600)) },
		"keystore fails": func(string) error { return nil },
	} {
		f := open(t, cursor, fixture(cursor))
		check(spoil(f.Path))
		err := f.Edit(t.Context(), func(d *Draft) error { return errors.Join(wrapGitHub(d), errors.New("keystore fails")) })
		if !strings.Contains(fmt.Sprint(err), want) || want != "regular file" && read(f.Path) != fixture(cursor) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
