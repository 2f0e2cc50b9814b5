package textutil

import (
	"regexp"
	"sync"
)

// LazyRegexp compiles a pattern at its first use.
func LazyRegexp(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
