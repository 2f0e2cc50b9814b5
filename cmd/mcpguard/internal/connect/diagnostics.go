package connect

import (
	"bytes"
	"io"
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
