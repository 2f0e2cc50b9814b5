package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"runtime"
	"time"
)

// nearRelay stands where the shim does: between the client's pipes and a unix socket.
func nearRelay(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	return relay(conn, os.Stdin, os.Stdout)
}

// farRelay stands where the daemon does: between the socket and the server's pipes.
// It prints a line once it listens.
func farRelay(socket string) error {
	listener, err := net.Listen("unix", socket)
	if err != nil {
		return err
	}
	defer listener.Close()
	fmt.Println("listening")
	conn, err := listener.Accept()
	if err != nil {
		return err
	}
	server := exec.Command(os.Args[0], "server")
	stdin, stdout, err := startPiped(server)
	if err != nil {
		return err
	}
	return errors.Join(relay(conn, stdout, stdin), stdin.Close(), server.Wait())
}

// pipeRelay copies between its own pipes and those of this program in another role.
func pipeRelay(role []string) error {
	next := exec.Command(os.Args[0], role...)
	stdin, stdout, err := startPiped(next)
	if err != nil {
		return err
	}
	return errors.Join(relay(struct {
		io.Reader
		io.Writer
	}{stdout, stdin}, os.Stdin, os.Stdout), stdin.Close(), next.Wait())
}

// httpRelay stands where the HTTP front does, with net/http and nothing else. It serves one request at a time.
func httpRelay(port string) error {
	runtime.GOMAXPROCS(1) // as the daemon
	stdin, stdout, err := startPiped(exec.Command(os.Args[0], "server"))
	if err != nil {
		return err
	}
	answers := bufio.NewReaderSize(stdout, 2<<20)
	server := http.Server{Addr: "127.0.0.1:" + port, ReadHeaderTimeout: time.Minute,
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			message, _ := io.ReadAll(r.Body) // the client checks every answer
			_, _ = stdin.Write(append(bytes.TrimSpace(message), '\n'))
			if bytes.Contains(message, []byte(`"id":`)) {
				answer, _ := answers.ReadSlice('\n')
				w.Header().Set("Content-Type", "application/json")
				_, _ = w.Write(answer) //nolint:gosec // no browser reads it
			}
		})}
	return server.ListenAndServe()
}

// relay copies both ways until either ends.
func relay(conn io.ReadWriter, in io.Reader, out io.Writer) error {
	done := make(chan error, 2)
	pump := func(to io.Writer, from io.Reader) {
		// The wrappers hide splice from io.Copy: a relay that is to judge bytes has to read them.
		_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, 256<<10))
		done <- err
	}
	go pump(conn, in)
	go pump(out, conn)
	return <-done
}

func startPiped(cmd *exec.Cmd) (io.WriteCloser, io.Reader, error) {
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, nil, err
	}
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return nil, nil, err
	}
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	return stdin, stdout, cmd.Start()
}
