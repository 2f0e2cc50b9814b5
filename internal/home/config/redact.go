package config

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func validateRedaction(g settings.Guards, path []string) *keyError {
	for i, kind := range g.Redact {
		if kind != "secrets" && kind != "pii" {
			return badKey(at(path, "redact", strconv.Itoa(i)), `must be "secrets" or "pii"`)
		}
	}
	for i, entry := range g.RedactExcept {
		if name, isFormat := strings.CutPrefix(entry, "format:"); isFormat && !slices.Contains(settings.Formats, name) {
			return badKey(at(path, "redact_except", strconv.Itoa(i)), "there is no format %q; the nearest is %q",
				name, textutil.Nearest(name, settings.Formats, 1)[0])
		}
	}
	return nil
}
