package detect

import "strings"

// Prefix returns what marks a credential of a known format as its issuer's, such as "ghp_". It is no secret.
func Prefix(credential string) (longest string) {
	if found := Formats([]byte(credential)); len(found) == 0 || found[0].Start > 0 {
		return ""
	}
	for _, p := range prefixIndex().byFirst[credential[0]] {
		if strings.HasPrefix(credential, p.text) && len(p.text) > len(longest) {
			longest = p.text
		}
	}
	return longest
}
