package disk

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

type sample struct {
	Versioned
	Port int `json:"port"`
}

func (s *sample) Sound() bool { return s.Port > 0 }

func TestFormat(t *testing.T) {
	format, path := Format{Version: 1, Repair: "delete it"}, filepath.Join(t.TempDir(), "sample.json")
	var got sample
	if err := format.Read(path, &got); err != nil || got != (sample{}) {
		t.Errorf("with no file: %v, %v", got, err)
	}
	err := format.Write(path, &sample{Port: 7})
	if text, _ := os.ReadFile(path); err != nil || string(text) != `{"version":1,"port":7}` {
		t.Errorf("it wrote %s: %v", text, err)
	}
	if err := format.Read(path, &got); err != nil || got.Port != 7 {
		t.Errorf("it read %v: %v", got, err)
	}
	for _, text := range []string{``, `{"port":7}`, `{"version":1}`, `{"version":1,"port":"canary"}`} {
		err := format.Decode("it", []byte(text), new(sample))
		if !errors.Is(err, ErrDamaged) || err.Error() != "it is damaged; delete it" {
			t.Errorf("%s: %v", text, err)
		}
	}
	err = format.Decode("it", []byte(`{"version":2,"port":[]}`), new(sample))
	if err == nil || errors.Is(err, ErrDamaged) || !strings.HasSuffix(err.Error(), "upgrade mcpguard") {
		t.Errorf("a newer one: %v", err)
	}
}
