package config

import "strconv"

func (g Guards) validateRedaction(path []string) *keyError {
	for i, kind := range g.Redact {
		if kind != "secrets" && kind != "pii" {
			return badKey(at(path, "redact", strconv.Itoa(i)), `must be "secrets" or "pii"`)
		}
	}
	return nil
}
