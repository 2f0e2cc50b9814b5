package keystore

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAListingDoesNotOutliveItsFileOrKey(t *testing.T) {
	dir := t.TempDir()
	s := Open(dir, File)
	for i, name := range []string{"a", "b"} {
		if err := s.Set(t.Context(), name, "value"); err != nil {
			t.Fatal(err)
		}
		if list, err := s.List(); len(list) != i+1 {
			t.Fatal(list, err)
		}
	}
	if err := os.Remove(filepath.Join(dir, "key.txt")); err != nil {
		t.Fatal(err)
	}
	if list, err := s.List(); err == nil {
		t.Errorf("with no key it lists %v", list)
	}
}
