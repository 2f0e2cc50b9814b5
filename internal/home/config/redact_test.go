package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/mcpguard/mcpguard/internal/home/settings"
)

func TestRedactExceptNamesAFormat(t *testing.T) {
	if err := validateRedaction(settings.Guards{RedactExcept: []string{"read_*", "format:jwt", "format:email"}}, nil); err != nil {
		t.Error(err)
	}
	if err := validateRedaction(settings.Guards{RedactExcept: []string{"format:githb"}}, nil); err == nil || !strings.Contains(fmt.Sprint(*err), `"github"`) {
		t.Errorf("got %v", err)
	}
}
