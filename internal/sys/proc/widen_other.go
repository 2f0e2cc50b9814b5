//go:build !linux

package proc

import "os"

// widen does nothing: only Linux lets either end of a pipe set its size.
func widen(*os.File) {}
