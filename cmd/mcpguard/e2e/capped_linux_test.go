package e2e

import (
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// memoryCap is less than the floods below would fill. A process that asks for more ends, and so fails its test.
const memoryCap = 6 * limits.MessageBytes

func skipUnderRace(t *testing.T, why string) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip(why)
	}
}

// capped is a session whose shim and daemon are under the cap.
func capped(t *testing.T) (*world, *editor, *server) {
	skipUnderRace(t, "the race detector takes more memory than the cap")
	w := newWorld(t)
	e, s := w.open("t")
	daemon := w.status().Daemon.PID
	for _, pid := range []int{daemon, e.shim.Process.Pid} {
		must(t, unix.Prlimit(pid, unix.RLIMIT_DATA, &unix.Rlimit{Cur: memoryCap, Max: memoryCap}, nil))
	}
	t.Cleanup(func() {
		if !alive(daemon) {
			t.Error("the daemon has ended")
		}
	})
	return w, e, s
}

func TestALineWithNoEndIsRefusedUnderACap(t *testing.T) {
	_, e, s := capped(t)
	chunk := strings.Repeat("a", 1<<20)
	_, _ = io.WriteString(e.out, `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"t","arguments":{"a":"`)
	for range memoryCap >> 20 {
		_, _ = io.WriteString(e.out, chunk)
	}
	e.send(`"}}}`)
	e.refusal(1, "too_large")

	pass(e.peer, s.peer, call(2, "t"))
	s.print("stdout", `{"jsonrpc":"2.0","id":2,"result":{"a":"`)
	for range memoryCap >> 20 {
		s.send("!stdout `" + chunk + "`")
	}
	s.send(`"}}`)
	e.refusal(2, "too_large")
	e.works(s, "t")
}

// Each of these is well under the limit on size, and made of a great many parts.
func TestManySmallPartsAreRefusedUnderACap(t *testing.T) {
	const size = limits.MessageBytes / 4
	numbered := func(format string) string {
		var text []byte
		for i := 0; len(text) < size/4; i++ {
			text = append(fmt.Appendf(text, format, i), ',')
		}
		return string(text[:len(text)-1])
	}
	nested := strings.Repeat("[", size/8) + strings.Repeat("]", size/8)
	for name, refused := range map[string]func(*editor, *server){
		"levels in a call": func(e *editor, _ *server) {
			e.send(call(1, "t", `"arguments":{"a":`+nested+`}`))
			e.refusal(1, "too_large")
		},
		"levels in a result": func(e *editor, s *server) {
			pass(e.peer, s.peer, call(1, "t"))
			s.send(result(1, `{"a":`+nested+`}`))
			e.refusal(1, "too_large")
		},
		"messages in a batch": func(e *editor, _ *server) {
			e.send("[" + strings.Repeat("0,", size/2) + "0]")
			e.refusal("null", "too_large")
		},
		"tools in a list": func(e *editor, s *server) {
			pass(e.peer, s.peer, request(1, "tools/list", ""))
			s.send(result(1, tools(numbered(`{"name":"%x"}`))))
			e.refusal(1, "too_large")
		},
		"numbers in a list": func(e *editor, s *server) {
			pass(e.peer, s.peer, request(1, "tools/list", ""))
			s.send(result(1, tools(strings.Repeat("0,", size/2)+"0")))
			e.refusal(1, "too_large")
		},
	} {
		t.Run(name, func(t *testing.T) {
			_, e, s := capped(t)
			refused(e, s)
			e.list(s, "", page("", "t"))
			e.works(s, "t")
		})
	}
}

func TestAListIsRefusedJustPastItsLimits(t *testing.T) {
	_, e, s := capped(t)
	names := []string{"t"}
	for i := range limits.ListTools {
		names = append(names, fmt.Sprint("t", i))
	}
	e.list(s, "", page("", names[:limits.ListTools]...))
	pass(e.peer, s.peer, request(1, "tools/list", ""))
	s.send(result(1, page("", names...)))
	e.refusal(1, "too_large")

	e.list(s, "", page("1", "t"))
	for i := 1; i < limits.ListPages; i++ {
		e.list(s, fmt.Sprint(i), page(fmt.Sprint(i+1)))
	}
	pass(e.peer, s.peer, request(2, "tools/list", fmt.Sprintf(`"cursor":"%d"`, limits.ListPages)))
	s.send(result(2, page("more")))
	e.refusal(2, "too_large")
}

func TestAFloodOfRequestsIsRefusedUnderACap(t *testing.T) {
	_, e, s := capped(t)
	const flood = 10 * limits.InFlight
	for id := range limits.InFlight {
		pass(e.peer, s.peer, request(id, "ping", ""))
	}
	for id := limits.InFlight; id < flood; id++ {
		e.send(request(id, "ping", ""))
		e.refusal(id, "too_large")
	}
	pass(s.peer, e.peer, result(0, "{}"))
	e.works(s, "t")
}

func TestSessionsAreLimited(t *testing.T) {
	w, e, s := capped(t)
	var last *control.Client
	for range limits.Sessions - 1 {
		client, err := control.Dial(home.Dir(w.home))
		must(t, err)
		t.Cleanup(func() { _ = client.Close() })
		_, err = client.Do(t.Context(), control.Request{Op: control.OpConnect, Origin: &control.Origin{Server: "absent"}})
		must(t, err)
		last = client
	}
	over := w.connect()
	over.send(initialize)
	w.contains(over.refusal(`"i"`, "unavailable"), fmt.Sprint(limits.Sessions, " sessions"))
	e.works(s, "t")

	must(t, last.Close())
	w.eventually("room", func() bool { return len(w.status().Sessions) < limits.Sessions })
	over.send(initialize)
	w.accept().expect(initialize)
}

func TestAServerThatFloodsHarmsNoOther(t *testing.T) {
	padding := strings.Repeat("a", 1000)
	for name, line := range map[string]string{
		"notifications": notification("notifications/message", `"level":"info","data":"`+padding+`"`),
		"list changes":  notification("notifications/tools/list_changed", ""),
		"requests":      request(1, "roots/list", ""),
		"answers":       result(1, `{"a":"`+padding+`"}`),
		"noise":         padding,
		"stderr":        `!stderr "` + padding + `\n"`,
	} {
		for _, reads := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " read=", reads), func(t *testing.T) {
				w, e, s := capped(t)
				flooded, flooding := w.open("t")
				if !reads {
					must(t, flooded.shim.Process.Signal(syscall.SIGSTOP))
				}
				go func() {
					for range flooded.lines {
					}
				}()
				burst := []byte(strings.Repeat(line+"\n", 100))
				_, _ = flooding.out.Write(burst)
				go func() {
					for sent, err := 0, error(nil); err == nil && sent < memoryCap; sent += len(burst) {
						_, err = flooding.out.Write(burst)
					}
				}()
				for i := range 20 {
					pass(e.peer, s.peer, call(i, "t"))
					pass(s.peer, e.peer, result(i, done))
				}
			})
		}
	}
}

// underCap runs a command with little memory and processor time.
func (w *world) underCap(folder string, input io.Reader, args ...string) string {
	cmd := w.command(args...)
	cmd.Path, cmd.Dir, cmd.Stdin = "/usr/bin/prlimit", folder, input
	cmd.Args = append([]string{"prlimit", fmt.Sprint("--data=", memoryCap), "--cpu=10"}, cmd.Args...)
	out, _ := cmd.CombinedOutput()
	return string(out)
}

func TestAHookRefusesPastItsLimitsUnderACap(t *testing.T) {
	w, _, _ := capped(t)
	event := func(command string) io.Reader {
		return strings.NewReader(`{"hook_event_name":"PreToolUse","tool_name":"Bash","tool_input":{"command":` + command + `}}`)
	}
	items := func(n int) string { return "[" + strings.Repeat(`"a",`, n) + `"a"]` }
	for said, input := range map[string]io.Reader{
		"over 64 MiB":     rand.Reader,
		"levels":          event(strings.Repeat("[", 1<<22)),
		"keys and values": event(items(limits.MessageBytes / 5)),
	} {
		w.contains(w.underCap(w.user, input, "hook"), said, "did not run")
	}
	w.sameText(w.underCap(w.user, event(items(limits.HookParts-100)), "hook"), "")
	const levels = limits.Nesting/2 - 2
	long := `"` + strings.Repeat("a", limits.MessageBytes/2) + `"`
	w.sameText(w.underCap(w.user, event(`["ls",`+strings.Repeat(`{"command":[`, levels)+long+strings.Repeat("]}", levels)+"]"), "hook"), "")
}

// An administrator's file has the same reader.
func TestAProjectsFileIsRefusedPastItsLimitsUnderACap(t *testing.T) {
	w, _, _ := capped(t)
	p := w.newProject("project", "[defaults]\nhide = [\"ours\"]\n")
	shown := func() string { return w.underCap(p.folder, nil, "rules", "show", "--json") }
	w.contains(shown(), "ours")
	const room = limits.PolicyBytes - 100
	for said, text := range map[string]string{
		"not valid TOML":      "a=" + strings.Repeat("[", room/2) + strings.Repeat("]", room/2),
		"nested more than":    "a" + strings.Repeat(".a", room/2) + "=1",
		"keys and list items": "a=[" + strings.Repeat("1,", room/2) + "]",
	} {
		p.policy(text)
		w.contains(shown(), said)
	}
	must(t, os.Truncate(p.folder+"/.mcpguard.toml", 10*memoryCap))
	w.contains(shown(), "256 KiB at most")
}
