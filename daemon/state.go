package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/retry"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// record appends to the audit log, and offers the record to the collector.
func (d *daemon) record(record audit.Record) error {
	err := d.audit.Append(record)
	if err == nil {
		d.traces.Log(record)
	}
	return err
}

func (d *daemon) loadLedgers() {
	var flowsErr, tasksErr, journalErr error
	d.host.Journal, journalErr = retry.OpenJournal(d.home.State("calls"))
	d.host.Flows, flowsErr = ledger.OpenFlows(d.home)
	d.host.Tasks, tasksErr = ledger.OpenTasks(d.home)
	if err := errors.Join(flowsErr, tasksErr, journalErr, d.loadMaskKey()); err != nil {
		d.log.Warn("cannot use some of the state", "error", err)
	}
}

// loadMaskKey lets a value keep its mask from one daemon to the next. A lost key costs nothing else.
func (d *daemon) loadMaskKey() error {
	const version, size = 1, 32
	path := d.home.State("mask-key.json")
	key, err := disk.ReadState[[]byte](path, version)
	if len(key) != size {
		key = make([]byte, size)
		_, _ = rand.Read(key) // it cannot fail
		err = errors.Join(err, disk.WriteState(path, version, key))
	}
	d.host.Secrets.SetKey(key)
	return err
}

func (d *daemon) clearFlow(agent string) error {
	if agent != "" && !d.host.Flows.Holds(agent) {
		return fmt.Errorf("no agent named %q has a mark of its own; `mcpguard status --json` lists them under flows",
			agent)
	}
	if err := d.record(audit.Record{Agent: agent, Event: "flow_cleared"}); err != nil {
		return err
	}
	defer d.wake()
	return d.host.Flows.Clear(agent)
}

// expire deletes what has been kept for long enough.
func (d *daemon) expire(ctx context.Context) {
	for {
		if err := d.audit.Expire(); err != nil {
			d.log.Warn("cannot expire the audit log", "error", err)
		}
		d.host.Journal.Expire()
		d.host.Records.Expire()
		d.host.Spool.Expire()
		select {
		case <-ctx.Done():
			return
		case <-time.After(10 * time.Minute):
		}
	}
}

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

// problems is each server's last failure. It outlives the session that met it, for status to show.
type problems struct {
	mu   sync.Mutex
	last map[string]control.Problem
}

func (p *problems) set(server string, problem *control.Problem) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case problem == nil:
		delete(p.last, server)
	case p.last == nil:
		p.last = map[string]control.Problem{server: *problem}
	default:
		p.last[server] = *problem
	}
}

func (p *problems) forget(changed func(server string) bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.last, func(server string, _ control.Problem) bool { return changed(server) })
}

func (p *problems) all() map[string]control.Problem {
	p.mu.Lock()
	defer p.mu.Unlock()
	return maps.Clone(p.last)
}

// recordChanges logs each change of the config. One that loosens is in force all the same if it cannot be logged.
func (d *daemon) recordChanges() {
	for _, change := range d.source.Changes() {
		record := audit.Record{Agent: change.Caller, Event: "config_changed", Detail: "it loosens nothing"}
		if change.Loosened != nil {
			record.Detail = "it loosens " + strings.Join(change.Loosened, "; ")
			_ = ledger.AddAct(d.home, change.Act())
		}
		_ = d.record(record) // status says that the log fails
	}
}
