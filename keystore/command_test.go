//go:build unix

package keystore

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func TestRunCommand(t *testing.T) {
	t.Setenv("OURS", "leaked")
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "here"), []byte("in dir"), 0o600))
	must(t, os.Symlink("/bin/sh", filepath.Join(dir, "vault")))
	env := []string{"PATH=" + dir + ":/usr/bin:/bin", "GIVEN=given"}
	for script, want := range map[string]string{
		`printf 'a\n\n'`: "a\n", `printf ' a\r\n'`: " a", `echo $GIVEN$OURS`: "given", `cat here`: "in dir",
		`echo a; sleep 3 &`: "a", `printf '%065536d\n' 0`: strings.Repeat("0", 65536),
	} {
		if got, err := RunCommand(t.Context(), []string{"vault", "-c", script}, env, dir); err != nil || got != want {
			t.Errorf("%s: %.20q, %v", script, got, err)
		}
	}
	for script, want := range map[string]string{
		`echo canary; echo canary >&2; exit 3`: "exit status 3", `echo`: "printed nothing",
		`printf 'canary\0'`: "NUL", `yes canary`: "more than 64 KiB", `printf '%065537d' 0`: "more than 64 KiB",
	} {
		_, err := RunCommand(t.Context(), []string{"vault", "-c", script}, env, dir)
		if wantError(t, err, ErrUnavailable, want); strings.Contains(err.Error(), "canary") {
			t.Errorf("output in %v", err)
		}
	}
	_, err := RunCommand(t.Context(), []string{"vault"}, nil, dir)
	wantError(t, err, ErrUnavailable, "not found")

	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err = RunCommand(ctx, []string{"sleep", "600"}, env, dir)
	wantError(t, err, ErrTimeout, "sleep")
}
