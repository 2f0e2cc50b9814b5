package daemon

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// backlog is what is in force and could not be stored yet, as on a full disk.
type backlog struct {
	saving sync.Mutex // taken before mu
	mu     sync.Mutex
	due    map[string]unsaved
}

type unsaved struct {
	save func() error
	err  error
}

// keep saves something now or, failing that, at each retry.
func (b *backlog) keep(what string, save func() error) error {
	b.saving.Lock()
	defer b.saving.Unlock()
	err := save()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.due == nil {
		b.due = map[string]unsaved{}
	}
	b.due[what] = unsaved{save, err}
	if err == nil {
		delete(b.due, what)
	}
	return err
}

func (b *backlog) all() map[string]unsaved {
	b.mu.Lock()
	defer b.mu.Unlock()
	return maps.Clone(b.due)
}

func (b *backlog) retry() {
	for what, u := range b.all() {
		_ = b.keep(what, u.save)
	}
}

func (b *backlog) problems() (texts []string) {
	for what, u := range b.all() {
		texts = append(texts, fmt.Sprintf("%s is not saved yet: %v", what, u.err))
	}
	slices.Sort(texts)
	return texts
}
