// Package scratch lends large buffers, so that a big message is cheap and a session at rest holds none.
package scratch

import "sync"

var pool sync.Pool

// Get returns a buffer of at least size bytes, with old content in it.
func Get(size int) []byte {
	if kept, ok := pool.Get().(*[]byte); ok && cap(*kept) >= size {
		return (*kept)[:cap(*kept)]
	}
	return make([]byte, size)
}

// Put takes back a buffer that nothing refers to any more.
func Put(buffer []byte) { pool.Put(&buffer) }
