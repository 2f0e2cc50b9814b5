//go:build interop && linux

package interoptest

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// chromium is a headless browser that the test drives over the DevTools protocol, on a pipe.
type chromium struct {
	m        *machine
	commands *os.File
	pipe     *os.File
	replies  *bufio.Reader
	lastID   int
	statuses []int // of every response that it got, whether or not a page may see it
}

// tab is one of its tabs. It is used with a real pointer and real keys, as a person would.
type tab struct {
	*chromium
	session string
}

type params map[string]any

func (m *machine) startChromium() *chromium {
	m.t.Helper()
	theirIn, commands, err := os.Pipe()
	must(m.t, err)
	replies, theirOut, err := os.Pipe()
	must(m.t, err)
	cmd := m.command(context.Background(), append(m.chromiumCommand(), "--remote-debugging-pipe")...)
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	m.start(cmd)
	must(m.t, theirIn.Close())
	must(m.t, theirOut.Close())
	return &chromium{m: m, commands: commands, pipe: replies, replies: bufio.NewReader(replies)}
}

// send runs one command. It is refused, for example, while a tab is between two documents.
func (t *tab) send(method string, p params) (result json.RawMessage, refused bool) {
	t.m.t.Helper()
	t.lastID++
	command := params{"id": t.lastID, "method": method, "params": p}
	if t.session != "" {
		command["sessionId"] = t.session
	}
	_, err := t.commands.WriteString(canonical(command) + "\x00")
	must(t.m.t, err)
	must(t.m.t, t.pipe.SetReadDeadline(time.Now().Add(patience)))
	for {
		text, err := t.replies.ReadBytes(0)
		must(t.m.t, err)
		var message struct {
			ID            int
			Method        string
			Result, Error json.RawMessage
			Params        struct{ StatusCode int }
		}
		must(t.m.t, json.Unmarshal(text[:len(text)-1], &message))
		if message.Method == "Network.responseReceivedExtraInfo" {
			t.statuses = append(t.statuses, message.Params.StatusCode)
		}
		if message.ID == t.lastID {
			return append(message.Result, message.Error...), message.Error != nil
		}
	}
}

func (t *tab) do(method string, p params) (result struct{ TargetID, SessionID, Data string }) {
	t.m.t.Helper()
	text, refused := t.send(method, p)
	if refused {
		t.m.t.Fatalf("%s: %s", method, text)
	}
	must(t.m.t, json.Unmarshal(text, &result))
	return result
}

func (c *chromium) open(address string) *tab {
	c.m.t.Helper()
	t := &tab{chromium: c}
	target := t.do("Target.createTarget", params{"url": "about:blank", "newWindow": true}).TargetID
	t.session = t.do("Target.attachToTarget", params{"targetId": target, "flatten": true}).SessionID
	t.resize(1100, 800)
	t.do("Page.navigate", params{"url": address})
	return t
}

// eval is an expression's value as text, or "" if it throws.
func (t *tab) eval(expression string) string {
	t.m.t.Helper()
	text, _ := t.send("Runtime.evaluate", params{"expression": "(async () => String(await (" + expression + ")))()", "awaitPromise": true})
	var reply struct{ Result struct{ Value string } }
	_ = json.Unmarshal(text, &reply)
	return reply.Result.Value
}

func (t *tab) until(condition string) {
	t.m.t.Helper()
	held := false
	defer func() {
		if !held {
			t.m.t.Logf("the page says:\n%s", t.eval("document.body.innerText"))
		}
	}()
	waitFor(t.m.t, condition, func() bool { return t.eval("Boolean("+condition+")") == "true" })
	held = true
}

func (t *tab) shows(texts ...string) {
	t.m.t.Helper()
	for _, text := range texts {
		t.until("document.body.innerText.includes(" + canonical(text) + ")")
	}
}

func (t *tab) lacks(text string) {
	t.m.t.Helper()
	t.until("!document.body.innerText.includes(" + canonical(text) + ")")
}

// has waits for the texts in the first element that the selector finds.
func (t *tab) has(selector string, texts ...string) {
	t.m.t.Helper()
	for _, text := range texts {
		t.until(fmt.Sprintf("document.querySelector(%s).innerText.includes(%s)", canonical(selector), canonical(text)))
	}
}

// labelled is an expression for the first control that is drawn and has this name.
func labelled(name string) string {
	return `[...document.querySelectorAll("a, button, summary, input")].find((e) => e.checkVisibility() && (e.ariaLabel ?? e.innerText).includes(` + canonical(name) + `))`
}

// point rests the pointer on an element, once that has settled.
func (t *tab) point(element string) (x, y float64) {
	t.m.t.Helper()
	waitFor(t.m.t, "the pointer to rest on "+element, func() bool {
		at := t.eval(fmt.Sprintf(`((e) => { e.scrollIntoView({block: "nearest"}); const r = e.getBoundingClientRect(); return [r.x + r.width/2, r.y + r.height/2]; })(%s)`, element))
		left, top, _ := strings.Cut(at, ",")
		x, _ = strconv.ParseFloat(left, 64)
		y, _ = strconv.ParseFloat(top, 64)
		t.do("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": x, "y": y})
		return t.eval(fmt.Sprintf(`((e) => e.matches(":hover") && !e.getAnimations().length)(%s)`, element)) == "true"
	})
	return x, y
}

func (t *tab) clickAt(x, y float64) {
	t.m.t.Helper()
	for _, kind := range []string{"mousePressed", "mouseReleased"} {
		t.do("Input.dispatchMouseEvent", params{"type": kind, "x": x, "y": y, "button": "left", "clickCount": 1})
	}
}

// click presses a control, and takes the pointer away.
func (t *tab) click(name string) {
	t.m.t.Helper()
	t.clickAt(t.point(labelled(name)))
	t.do("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": 1, "y": 1})
}

// confirm presses a control that asks first, and says yes.
func (t *tab) confirm(name string) {
	t.m.t.Helper()
	t.click(name)
	t.clickAt(t.point(`document.querySelector("#yes")`))
	t.do("Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": 1, "y": 1})
}

func (t *tab) fill(name, text string) {
	t.m.t.Helper()
	t.click(name)
	t.do("Input.insertText", params{"text": text})
}

func (t *tab) resize(width, height int) {
	t.m.t.Helper()
	t.do("Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
}

func (t *tab) press(key string) {
	t.m.t.Helper()
	code := map[string]rune{"Tab": 9, "Enter": 13}[key]
	t.do("Input.dispatchKeyEvent", params{"type": "keyDown", "key": key, "windowsVirtualKeyCode": code, "text": string(code)})
	t.do("Input.dispatchKeyEvent", params{"type": "keyUp", "key": key, "windowsVirtualKeyCode": code})
}
