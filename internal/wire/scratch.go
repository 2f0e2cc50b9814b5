package wire

import "sync"

var pool sync.Pool

// Borrow returns a buffer of at least size bytes, with old content in it.
func Borrow(size int) []byte {
	if kept, ok := pool.Get().(*[]byte); ok && cap(*kept) >= size {
		return (*kept)[:cap(*kept)]
	}
	return make([]byte, size)
}

// GiveBack takes back a buffer that nothing refers to any more.
func GiveBack(buffer []byte) { pool.Put(&buffer) }
