package textutil

import (
	"strings"
	"testing"
)

func TestTo(t *testing.T) {
	for word, want := range map[string]string{"READ": "read reads", "wrte": "write read", "reads": "reads read"} {
		if got := strings.Join(Nearest(word, []string{"write", "reads", "read", strings.Repeat("é", 999)}, 2), " "); got != want {
			t.Errorf("%s: got %s", word, got)
		}
	}
	if got := Nearest("a", nil, 3); len(got) != 0 {
		t.Errorf("of no candidates: %q", got)
	}
}
