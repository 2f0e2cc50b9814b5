package ui

import (
	"os"
	"time"
)

// scripts/interop builds this into the page's package. The clock is ahead by what ~/ahead says.
func init() {
	now = func() time.Time {
		text, _ := os.ReadFile(os.Getenv("HOME") + "/ahead")
		ahead, _ := time.ParseDuration(string(text))
		return time.Now().Add(ahead)
	}
}
