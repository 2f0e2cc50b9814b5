package proc

import (
	"runtime"
	"time"
)

// narrowing is nil in a process that has not called OneThread.
var narrowing *time.Timer

// OneThread has Go code run on one thread, but for Large. A call is a little work between waits: a second
// thread only adds wake-ups to it, and spins on a core that the server or the editor needs.
func OneThread() {
	narrowing = time.AfterFunc(0, func() { runtime.GOMAXPROCS(1) })
}

// Large adds threads for a while if a message is so large that others would wait behind it.
func Large(bytes int) {
	const large, threads = 2 << 20, 4
	if bytes >= large && narrowing != nil {
		runtime.GOMAXPROCS(threads)
		narrowing.Reset(time.Second)
	}
}
