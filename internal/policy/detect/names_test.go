package detect

import (
	"slices"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

func TestTheConfigKnowsEveryFormat(t *testing.T) {
	if names := slices.Compact(slices.Sorted(slices.Values(Names()))); !slices.Equal(names, settings.Formats) {
		t.Errorf("settings.Formats should be %v", names)
	}
}
