package desktop

import (
	"strings"
	"testing"
)

func TestNoColourOffATerminal(t *testing.T) {
	if got := StyleFor(new(strings.Builder)).Bad("x"); got != "x" {
		t.Errorf("got %q", got)
	}
}
