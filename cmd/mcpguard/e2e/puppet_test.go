//go:build unix

package e2e

import (
	"bufio"
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// launch is how a puppet was started.
type launch struct {
	PID  int
	Dir  string
	Env  []string
	Args []string
}

// puppet is a server process that joins its stdio to the test's socket. Lines that begin with ! are
// orders, and the rest goes to stdout.
func puppet(socket string, args []string) {
	conn, err := net.Dial("unix", socket) //nolint:gosec // the test's own socket
	if err != nil {
		os.Exit(3)
	}
	dir, _ := os.Getwd()
	_ = json.NewEncoder(conn).Encode(launch{os.Getpid(), dir, os.Environ(), args})
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		syscall.Exit(0) // os.Exit would wait a second for the race detector
	}()
	for orders := bufio.NewReader(conn); ; {
		line, err := orders.ReadString('\n')
		order, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch {
		case err != nil:
			return
		case order == "!stderr" || order == "!stdout":
			text, _ := strconv.Unquote(rest)
			_, _ = map[string]*os.File{"!stderr": os.Stderr, "!stdout": os.Stdout}[order].WriteString(text)
		case order == "!exit":
			os.Exit(7)
		case order == "!spawn":
			child := exec.Command(os.Args[0], "stubborn")
			child.Stdout, child.SysProcAttr = os.Stdout, &syscall.SysProcAttr{Setsid: true}
			deaf, _ := child.StderrPipe()
			_ = child.Start()
			_, _ = deaf.Read(make([]byte, 1))
			_, _ = io.WriteString(conn, strconv.Itoa(child.Process.Pid)+"\n")
		default:
			_, _ = os.Stdout.WriteString(line)
		}
	}
}

// stubborn ignores the end of its input and SIGTERM.
func stubborn() {
	signal.Ignore(syscall.SIGTERM, syscall.SIGHUP)
	_, _ = os.Stderr.WriteString("deaf")
	time.Sleep(time.Minute)
}
