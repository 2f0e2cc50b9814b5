package daemon

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/mcpguard/mcpguard/daemon/internal/retry"
	"github.com/mcpguard/mcpguard/internal/home/audit"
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
		return fmt.Errorf("no agent named %q has a mark of its own; `mcpguard status --json` lists them under flows", agent)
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
