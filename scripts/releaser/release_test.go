package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"io"
	"runtime"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestArguments(t *testing.T) {
	for line, valid := range map[string]bool{
		"v1.2.3": true, "v1.2.3-rc.1": true, "": false, "1.2.3": false, "v1.2": false, "v1.2.3+x": false, "v1.2.3 -url x": false,
		"-targets linux/arm64 v1.2.3": true, "-targets linux/386 v1.2.3": false,
		"-url https://example.com/a%20b/ v1.2.3": true, "-url file:///tmp/a v1.2.3": true,
		"-url http://example.com v1.2.3": false, "-url https://example.com/#{1} v1.2.3": false,
		`-url https://example.com/" v1.2.3`: false, "-url https://me:pw@example.com v1.2.3": false,
	} {
		if _, err := parse(strings.Fields(line)); (err == nil) != valid {
			t.Errorf("%q: %v", line, err)
		}
	}
}

func TestDefaultURLIsTheFolder(t *testing.T) {
	r, err := parse([]string{"-out", `a "#{b}`, "v1.2.3"})
	must(t, err)
	if !strings.HasPrefix(r.URL, "file:///") || !strings.HasSuffix(r.URL, "/a%20%22%23%7Bb%7D") {
		t.Error(r.URL)
	}
}

func TestArchivesHoldNothingOfTheMachine(t *testing.T) {
	files := []file{{"mcpguard", 0o755, []byte("program")}}
	packed, err := pack("linux", "top", files)
	must(t, err)
	plain, err := gzip.NewReader(bytes.NewReader(packed.data))
	must(t, err)
	archive := tar.NewReader(plain)
	header, err := archive.Next()
	must(t, err)
	content, err := io.ReadAll(archive)
	must(t, err)
	if packed.name != "top.tar.gz" || header.Name != "top/mcpguard" || header.Mode != 0o755 || string(content) != "program" ||
		header.ModTime.UTC().Year() != 2000 || header.Uid != 0 || header.Uname != "" || !plain.ModTime.IsZero() {
		t.Errorf("%s holds %+v: %q", packed.name, header, content)
	}

	packed, err = pack("windows", "top", files)
	must(t, err)
	zipped, err := zip.NewReader(bytes.NewReader(packed.data), int64(len(packed.data)))
	must(t, err)
	if entry := zipped.File[0]; packed.name != "top.zip" || entry.Name != "top/mcpguard" || entry.Modified.Year() != 2000 || entry.UncompressedSize64 != 7 {
		t.Errorf("%s holds %+v", packed.name, entry.FileHeader)
	}
}

func TestFormulaPairsEachSystemWithItsArchive(t *testing.T) {
	formula, err := release{Version: "v1.2.3", URL: "https://example.com"}.formula([]download{
		{"darwin", "arm64", "a", "1"}, {"linux", "amd64", "b", "2"}, {"windows", "amd64", "c", "3"},
	})
	must(t, err)
	want := `version "1.2.3" license "MIT" on_linux do on_intel do url "https://example.com/b" sha256 "2" end end ` +
		`on_macos do on_arm do url "https://example.com/a" sha256 "1" end end def install`
	if !strings.Contains(strings.Join(strings.Fields(string(formula.data)), " "), want) {
		t.Errorf("%s", formula.data)
	}
}

func TestNoticesCoverWhatIsLinkedAndNoMore(t *testing.T) {
	notices, err := release{source: "../.."}.notices(runtime.GOOS, runtime.GOARCH)
	must(t, err)
	for part, want := range map[string]int{
		"== Go ==\n\nCopyright": 1, "== github.com/spf13/cobra v": 1, "== golang.org/x/sys v": 1,
		"rogpeppe/go-internal": 0, "mcpguard": 0, // only tests use the first
	} {
		if got := strings.Count(string(notices.data), part); got != want {
			t.Errorf("%q stands %d times", part, got)
		}
	}
	if _, err := licences(t.TempDir()); err == nil {
		t.Error("a module without a licence passed")
	}
}
