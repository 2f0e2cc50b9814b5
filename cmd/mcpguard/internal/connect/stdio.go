package connect

import (
	"bytes"
	"io"
	"sync"
	"time"
)

// diagnostics writes to the editor's stderr. An editor that does not read it loses text there, and
// never an answer on stdout.
type diagnostics struct {
	queue chan []byte
	done  chan struct{}
	stuck bool
}

const stderrPatience = time.Second

func newDiagnostics(stderr io.Writer) *diagnostics {
	d := &diagnostics{queue: make(chan []byte, 16), done: make(chan struct{})}
	go func() {
		defer close(d.done)
		for text := range d.queue {
			_, _ = stderr.Write(text)
		}
	}()
	return d
}

func (d *diagnostics) write(text []byte) {
	if d.stuck && len(d.queue) == cap(d.queue) {
		return
	}
	select {
	case d.queue <- bytes.Clone(text):
		d.stuck = false
	case <-time.After(stderrPatience):
		d.stuck = true
	}
}

func (d *diagnostics) close() {
	close(d.queue)
	select {
	case <-d.done:
	case <-time.After(stderrPatience):
	}
}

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
	q.lines[0] = q.lines[0][n:]
	if len(q.lines[0]) == 0 {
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
