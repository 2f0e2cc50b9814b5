//go:build !linux

package upstream

import "os"

// widen does nothing: only Linux lets the reader of a pipe set its size.
func widen(*os.File) {}
