package connect

import (
	"io"
	"sync"
)

// Queue has one reader, and any number of writers. They bound it with Wait or Size.
type Queue struct {
	mu      sync.Mutex
	changed sync.Cond
	lines   [][]byte
	size    int
	closed  bool
}

// NewQueue returns an empty queue.
func NewQueue() *Queue {
	q := new(Queue)
	q.changed.L = &q.mu
	return q
}

// Put adds a line and its ending, and keeps the slice. After Close it does nothing.
func (q *Queue) Put(line []byte) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if !q.closed {
		q.lines, q.size = append(q.lines, append(line, '\n')), q.size+len(line)+1
		q.changed.Broadcast()
	}
}

// Read blocks until there is something to read, or the queue is closed and empty.
func (q *Queue) Read(p []byte) (int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.lines) == 0 {
		if q.closed {
			return 0, io.EOF
		}
		q.changed.Wait()
	}
	n := copy(p, q.lines[0])
	if q.lines[0] = q.lines[0][n:]; len(q.lines[0]) == 0 {
		q.lines[0], q.lines = nil, q.lines[1:]
	}
	q.size -= n
	q.changed.Broadcast()
	return n, nil
}

// Size is the number of unread bytes.
func (q *Queue) Size() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.size
}

// Wait blocks until at most size bytes are unread, or the queue is closed.
func (q *Queue) Wait(size int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.size > size && !q.closed {
		q.changed.Wait()
	}
}

// Close ends the stream after what is in it.
func (q *Queue) Close() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.closed = true
	q.changed.Broadcast()
}
