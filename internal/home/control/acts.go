package control

import (
	"context"
	"errors"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/audit"
	"github.com/mcpguard/mcpguard/internal/home/ledger"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

// RecordAct is for the holder of the home's lock.
func RecordAct(h home.Dir, act ledger.Act, record func(audit.Record) error) error {
	event := map[bool]string{false: "loosened", true: "loosening_refused"}[act.Refused]
	return errors.Join(record(audit.Record{Agent: act.Caller, Event: event, Detail: act.What}), ledger.AddAct(h, act))
}

// NoteAct has an act recorded. With no daemon it does so itself, and starts none.
func NoteAct(ctx context.Context, h home.Dir, act ledger.Act) error {
	request := Request{Op: OpAct, Act: &act}
	if _, _, err := Ask(ctx, h, request); !errors.Is(err, ErrNotRunning) && !errors.Is(err, errLongHome) {
		return err
	}
	if err := h.Create(); err != nil {
		return err
	}
	lock, err := disk.TryLock(h.Lock())
	if err != nil { // one is starting or stopping
		_, err = Call(ctx, h, request)
		return err
	}
	defer lock.Release()
	log := audit.Open(h.Audit())
	return errors.Join(RecordAct(h, act, log.Append), log.Close())
}
