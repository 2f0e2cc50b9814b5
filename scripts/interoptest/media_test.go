//go:build interop && linux

package interoptest

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func TestReadMediaFileMasksTextAndSparesImages(t *testing.T) {
	m := newMachine(t)
	password := "q7" + rand.Text()
	var picture bytes.Buffer
	must(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))))
	m.write(filepath.Join(m.project, ".env"), "PORT=80\nDB_PASSWORD="+password+"\n")
	m.write(filepath.Join(m.project, "a.png"), picture.String())
	c := m.open(typescript, guarded(m, "files", []string{"mcp-server-filesystem", m.project}))
	read := func(name string) (files []string) {
		got := c.do(call("read_media_file", fmt.Sprintf(`{"path":%q}`, filepath.Join(m.project, name))))
		for _, found := range regexp.MustCompile(`"(?:blob|data)":"([^"]*)"`).FindAllSubmatch(got.Result, -1) {
			content, err := base64.StdEncoding.DecodeString(string(found[1]))
			must(t, err)
			files = append(files, string(content))
		}
		if len(files) != 2 { // in content and in structuredContent
			t.Fatalf("got %s", got)
		}
		return files
	}
	for _, text := range read(".env") {
		if !strings.HasPrefix(text, "PORT=80\nDB_PASSWORD=[mcpguard") || strings.Contains(text, password) {
			t.Errorf("the model got %q", text)
		}
	}
	for _, content := range read("a.png") {
		if content != picture.String() {
			t.Error("the image was changed")
		}
	}
}
