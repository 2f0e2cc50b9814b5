package disk

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestRenameWaitsForAReader(t *testing.T) {
	for _, c := range []struct {
		goos  string
		errno syscall.Errno
		open  time.Duration
		done  bool
	}{
		{"windows", 5, time.Second, true},
		{"windows", 32, time.Second, true},
		{"windows", 5, time.Minute, false},
		{"windows", 2, time.Second, false},
		{"linux", 5, time.Second, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := patiently(c.goos, func() error {
				if time.Since(began) < c.open {
					return &os.LinkError{Err: c.errno}
				}
				return nil
			})
			if (err == nil) != c.done {
				t.Errorf("%+v: %v", c, err)
			}
		})
	}
}

// Only Windows can fail this.
func TestWriteReplacesAFileThatIsBeingRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	reader, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	time.AfterFunc(100*time.Millisecond, func() { _ = reader.Close() })
	if err := Write(path, []byte("new")); err != nil {
		t.Error(err)
	}
}
