package proc

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestArgumentsPassABatchFile(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		t.Skip("needs node")
	}
	path := filepath.Join(t.TempDir(), "a b.cmd")
	if err := os.WriteFile(path, []byte("@node -p \"JSON.stringify(process.argv.slice(1))\" -- %*\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	want := []string{"a & b|^!", "", `C:\dir\`, `{"a":"b\"c"}`, `" & echo & "`, "%PATH%", "p%40ss"}
	out, err := Command(t.Context(), path, want...).Output()
	var got []string
	if err != nil || json.Unmarshal(out, &got) != nil || !slices.Equal(got, want) {
		t.Errorf("%s, %v", out, err)
	}
}
