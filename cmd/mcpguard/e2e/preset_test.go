//go:build unix

package e2e

import (
	"strings"
	"testing"
)

const (
	reading     = `{"name":"look","annotations":{"readOnlyHint":true}}`
	adding      = `{"name":"add","annotations":{"readOnlyHint":false,"destructiveHint":false}}`
	unannotated = `{"name":"merge"}`
)

func TestReadOnlyGoesByPinnedAnnotations(t *testing.T) {
	w := newWorld(t, `preset = "read-only"`)
	e, s := w.open()
	e.served(s, "tools/list", tools(reading, adding, unannotated), tools(reading))
	e.send(call(1, "add"))
	w.contains(e.refusal(1, "unlisted"), "read-only")
	e.works(s, "look")
	w.accessIs("add hidden, look allowed, merge hidden")

	e.served(s, "tools/list", tools(reading, adding, `{"name":"merge","annotations":{"readOnlyHint":true}}`), tools(reading))
	e.send(call(2, "merge"))
	e.next()
	e.works(s, "look")
}

func TestAPresetCountsForAListThatWasGivenBefore(t *testing.T) {
	w := newWorld(t, unjoined)
	p := w.newProject("p", "")
	e, s := p.open()
	e.merges(s, "main")
	p.policy("[defaults]\npreset = 'read-only'\n")
	e.send(merge(3, "main"))
	line := e.next()
	if field(line, "method") != "" { // the notice of a changed list
		line = e.next()
	}
	w.isRefusal(line, 3, "unlisted")
}

func TestCarefulAsksAboutWhatIsNotKnown(t *testing.T) {
	w := newWorld(t, `preset = "careful"`)
	e, s := w.open()
	e.list(s, "", tools(reading, adding, unannotated))
	e.send(merge(1, "main"))
	id := w.ticket()
	w.accessIs("add allowed, look allowed, merge asks")
	e.works(s, "look")
	e.works(s, "add")
	w.run("approve", id, "--yes")
	s.expect(merge(1, "main"))
	w.run("daemon", "stop")
	w.accessIs("add allowed, look allowed, merge asks")

	w.configure(`scope = ["acme/shop"]`)
	w.accessIs("add asks, look asks, merge asks")
}

func (w *world) accessIs(want string) {
	w.Helper()
	var said []string
	for _, decisions := range new(w.status()).Tools("s") {
		said = append(said, decisions[0].Tool+" "+string(decisions[0].Access))
	}
	w.sameText(strings.Join(said, ", "), want)
}
