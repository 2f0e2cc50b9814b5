//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

func TestHubsFirstListWaitsForASlowServer(t *testing.T) {
	w := newHubWorld(newWorld(t))
	// A list that takes longer rightly leaves the server out, and shows nothing: a busy machine takes more tries.
	tries := 0
	w.eventually("a first list that came in time", func() bool {
		tries++
		name := fmt.Sprint("slow", tries)
		slow := w.add(name, false, "", "x")
		slow.hold = make(chan struct{})
		began := time.Now()
		c := w.start(false)
		c.ask(1, "tools/list")
		time.AfterFunc(limits.HubList+200*time.Millisecond, func() { close(slow.hold) })
		list := c.next()
		if time.Since(began) >= limits.HubStart {
			return false
		}
		w.contains(list, name+"__x")
		if _, err := os.Stat(filepath.Join(w.home, "state", "late", name)); err == nil {
			t.Error("the next hub will not wait for it")
		}
		return true
	})
}

func TestHubIsHeldUpByAHungServerOnlyOnce(t *testing.T) {
	w := newHubWorld(newWorld(t))
	hung := w.add("hung", false, "", "x")
	hung.hold = make(chan struct{})
	defer close(hung.hold)
	first := w.start(false)
	w.eventually("a word on stderr", func() bool { return strings.Contains(first.stderr.String(), "hung has not answered") })

	// Without the mark, no run could be this quick. A busy machine only takes more tries.
	w.eventually("a hub that lists and ends without waiting for it", func() bool {
		cmd, began := w.command("connect", "--all"), time.Now()
		cmd.Stdin = strings.NewReader(strings.Join([]string{initialize, initialized, request(1, "tools/list", "")}, "\n"))
		out, err := cmd.Output()
		must(t, err)
		w.contains(string(out), `"tools":[]`)
		return time.Since(began) < limits.HubStart
	})
}
