package config

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

const serverA, serverB = "servers.a.command = 'x'\n", "servers.b.command = 'x'\n"

// expect checks the one server in force, or that there is none, and a word of the problem.
func expect(t *testing.T, s *Source, server string, wantChanged bool, wantProblem string) {
	t.Helper()
	cfg, changed, problem := s.Refresh()
	names := ""
	for name := range cfg.Servers {
		names += name
	}
	if names != server || changed != wantChanged || (problem == nil) != (wantProblem == "") || problem != nil && !strings.Contains(problem.Error(), wantProblem) {
		t.Fatalf("servers %q, changed %v, problem %v", names, changed, problem)
	}
}

func TestSourceKeepsTheLastGoodConfig(t *testing.T) {
	h := home.Dir(t.TempDir())
	source := NewSource(h)
	expect(t, source, "", true, "")
	write(t, h.Config(), serverA)
	expect(t, source, "a", true, "")
	expect(t, source, "a", false, "")

	info, err := os.Stat(h.Config())
	must(t, err)
	write(t, h.Config(), serverB)
	must(t, os.Chtimes(h.Config(), info.ModTime(), info.ModTime()))
	expect(t, source, "b", true, "")
	write(t, h.Config(), serverB+"# only a comment")
	expect(t, source, "b", false, "")

	write(t, h.Config(), serverA+"oops")
	expect(t, source, "b", false, "config.toml:2")
	expect(t, source, "b", false, "config.toml:2")
	expect(t, NewSource(h), "b", true, "config.toml:2")
	if cfg, problem := InForce(h); cfg.Servers["b"] == nil || problem == nil {
		t.Errorf("in force: %+v, %v", cfg, problem)
	}

	for stored, want := range map[string]string{"{": "corrupt", `{"version":2}`: "newer"} {
		write(t, source.copyPath, stored)
		source = NewSource(h)
		expect(t, source, "", true, want)
	}
	write(t, h.Config(), serverA)
	expect(t, source, "a", true, "")
}

func TestInForceWritesNothing(t *testing.T) {
	h := home.Dir(filepath.Dir(file(t, serverA)))
	cfg, problem := InForce(h)
	if entries, _ := os.ReadDir(string(h)); len(entries) != 1 || cfg.Servers["a"] == nil || problem != nil {
		t.Errorf("%v, %+v, %v", entries, cfg, problem)
	}
}

func TestSaveUnderWayIsNotARemoval(t *testing.T) {
	for _, blank := range []func(string) error{os.Remove, func(path string) error { return os.Truncate(path, 0) }} {
		h := home.Dir(filepath.Dir(file(t, serverA)))
		synctest.Test(t, func(t *testing.T) {
			source := NewSource(h)
			expect(t, source, "a", true, "")
			must(t, blank(h.Config()))
			time.AfterFunc(vanish/2+time.Millisecond, func() { write(t, h.Config(), serverB) })
			expect(t, source, "b", true, "")

			must(t, blank(h.Config()))
			expect(t, source, "", true, "")
			write(t, h.Config(), "oops")
			expect(t, NewSource(h), "", true, "config.toml:1")
		})
	}
}

func TestWatch(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs symlinks")
	}
	events, err := fsnotify.NewWatcher()
	must(t, err)
	defer events.Close()
	// Each way must work alone.
	for watcher, poll := range map[*fsnotify.Watcher]time.Duration{events: time.Hour, nil: 10 * time.Millisecond} {
		first, second, link := file(t, "1"), file(t, "4"), filepath.Join(t.TempDir(), "link.toml")
		must(t, os.Symlink(first, link))
		ctx, cancel := context.WithCancel(t.Context())
		seen := make(chan string, 100)
		var running sync.WaitGroup
		running.Go(func() {
			watch(ctx, link, watcher, func() time.Duration { return poll }, func() { data, _ := read(link); seen <- string(data) })
		})
		await := func(want string) {
			t.Helper()
			for got := ""; got != want; {
				select {
				case got = <-seen:
				case <-time.After(20 * time.Second):
					t.Fatalf("edit %s was missed", want)
				}
			}
		}
		await("1")
		for _, text := range []string{"2", "3"} {
			must(t, disk.Write(first, []byte(text)))
			await(text)
		}
		must(t, os.Remove(link))
		must(t, os.Symlink(second, link))
		await("4")
		write(t, second, "5")
		await("5")
		cancel()
		running.Wait()
	}
}

func BenchmarkRefreshUnchanged(b *testing.B) {
	h := home.Dir(b.TempDir())
	if err := disk.Write(h.Config(), []byte(serverA+strings.Repeat("# a comment\n", 300))); err != nil {
		b.Fatal(err)
	}
	source := NewSource(h)
	_, _, _ = source.Refresh()
	for b.Loop() {
		_, _, _ = source.Refresh()
	}
}
