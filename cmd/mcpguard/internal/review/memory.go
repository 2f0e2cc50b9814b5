package review

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

const memoryVersion = 1

// memory is what the user has been shown, as digests by server.
type memory struct {
	Version int                 `json:"version"`
	Shown   map[string][]string `json:"shown"`  // by the last review, until it is approved
	Looked  map[string][]string `json:"looked"` // pins that came in unasked, and have been approved since
}

func memoryPath(h home.Dir) string { return h.State("review.json") }

func recall(h home.Dir) (memory, error) {
	var m memory
	data, err := os.ReadFile(memoryPath(h))
	if errors.Is(err, fs.ErrNotExist) {
		return memory{memoryVersion, map[string][]string{}, map[string][]string{}}, nil
	} else if err != nil {
		return m, err
	}
	switch err = json.Unmarshal(data, &m); {
	case m.Version > memoryVersion:
		return m, fmt.Errorf("%s has version %d; upgrade mcpguard", memoryPath(h), m.Version)
	case err != nil || m.Version != memoryVersion || m.Shown == nil || m.Looked == nil:
		return m, fmt.Errorf("%s is damaged; it only records what you were shown, so delete it and run `mcpguard review`", memoryPath(h))
	}
	return m, nil
}

func remember(ctx context.Context, h home.Dir, change func(memory)) error {
	if err := os.MkdirAll(filepath.Dir(memoryPath(h)), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	lock, err := disk.WaitLock(ctx, h.State("review.lock"))
	if err != nil {
		return fmt.Errorf("cannot record what was shown: %w", err)
	}
	defer lock.Release()
	m, err := recall(h)
	if err != nil {
		return err
	}
	change(m)
	data, err := json.Marshal(m)
	if err != nil {
		return err
	}
	return disk.Write(memoryPath(h), data)
}

func setOf(list []string) map[string]bool {
	set := make(map[string]bool, len(list))
	for _, item := range list {
		set[item] = true
	}
	return set
}
