package config

// Blanked is a value as package detect reads it: with each reference as one NUL byte.
func Blanked(text string) string {
	text, _ = expand(text, func(part) (string, error) { return "\x00", nil }) // Load reports a bad reference
	return text
}

// References lists, as they are written, the references that Blanked has a NUL for.
func References(text string) (all []string) {
	parts, _ := parseTemplate(text) // Load reports a bad reference
	for _, p := range parts {
		switch p.kind {
		case literal:
		case cwdRef:
			all = append(all, "${cwd}")
		default:
			all = append(all, "${"+p.kind+":"+p.text+"}")
		}
	}
	return all
}
