package proc

import (
	"errors"
	"strings"
	"testing"
)

func TestExplainPrivacy(t *testing.T) {
	for text, setting := range map[string]string{
		"Error: EPERM: operation not permitted, uv_cwd":                            "Files & Folders",
		"PermissionError: [Errno 1] Operation not permitted: '/Users/a/Documents'": "Files & Folders",
		"open /Users/a/Library/Messages/chat.db: operation not permitted":          "Full Disk Access",
		"Error: connect EHOSTUNREACH 192.168.1.5:8123":                             "Local Network",
		"dial tcp 10.0.0.7:443: connect: no route to host":                         "Local Network",
		"dial tcp 203.0.113.10:443: connect: no route to host":                     "",
		"Error: ENOENT: no such file or directory, open '/Users/a/Documents/x'":    "",
		"Error: EPERM: operation not permitted, open '/Users/a/.ssh/key'":          "",
	} {
		cause := errors.New(text)
		got := ExplainPrivacy("darwin", cause)
		_, named, _ := strings.Cut(got.Error(), "Privacy & Security > ")
		if named != setting || !errors.Is(got, cause) || ExplainPrivacy("linux", cause).Error() != text {
			t.Errorf("%s: %v", text, got)
		}
	}
}
