package config

import (
	"fmt"
	"strings"
	"testing"
)

func TestRedactExceptNamesAFormat(t *testing.T) {
	if err := (Guards{RedactExcept: []string{"read_*", "format:jwt", "format:email"}}).validateRedaction(nil); err != nil {
		t.Error(err)
	}
	if err := (Guards{RedactExcept: []string{"format:githb"}}).validateRedaction(nil); err == nil || !strings.Contains(fmt.Sprint(*err), `"github"`) {
		t.Errorf("got %v", err)
	}
}
