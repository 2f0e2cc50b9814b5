package desktop

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func TestShowKeepsToTheRateAndNeverWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		n := &Notifier{send: func(ctx context.Context, _, _ string) error {
			sent.Add(1)
			<-ctx.Done() // a desktop that never answers
			return ctx.Err()
		}}
		for minute := range int64(2) {
			start := time.Now()
			for range 100 {
				n.Show("title", "body")
			}
			if time.Since(start) != 0 {
				t.Error("Show waited")
			}
			time.Sleep(time.Minute)
			if got := sent.Load(); got != (minute+1)*limits.NotificationsPerMinute {
				t.Errorf("%d sent after minute %d", got, minute)
			}
		}
	})
}
