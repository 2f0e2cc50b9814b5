package session

import (
	"strings"
	"sync"

	"github.com/mcpguard/mcpguard/internal/mask"
	"github.com/mcpguard/mcpguard/internal/termtext"
)

// stderr masks a process's diagnostics for the client, and keeps their end to explain a failed start.
type stderr struct {
	client Client
	mu     sync.Mutex
	stream mask.Stream
	tail   []byte
}

func (e *stderr) Write(piece []byte) (int, error) {
	const kept = 4096
	e.mu.Lock()
	masked := e.stream.Next(piece)
	e.tail = append(e.tail, masked[max(len(masked)-kept, 0):]...)
	e.tail = e.tail[max(len(e.tail)-kept, 0):]
	e.mu.Unlock()
	e.client.Stderr(masked)
	return len(piece), nil
}

func (e *stderr) flush() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.client.Stderr(e.stream.Rest())
}

// lastWords is the line most likely to say what went wrong. Runtimes end with a trace or their version.
func (e *stderr) lastWords(masked func(string) string) string {
	e.mu.Lock()
	defer e.mu.Unlock()
	lines := strings.Split(strings.TrimSpace(masked(string(e.tail))), "\n")
	best := lines[len(lines)-1]
	for _, line := range lines {
		if lower := strings.ToLower(line); strings.Contains(lower, "error:") || strings.HasPrefix(lower, "npm error") {
			best = line
			break
		}
	}
	return termtext.Line(strings.TrimSpace(best), 200)
}
