package e2e

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
)

// The server "caller" makes the request that each call names, and writes the reply to a file, where no mask is.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "caller" {
		return
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		line := lines.Text()
		switch id := field(line, "id"); field(line, "method") {
		case `"initialize"`:
			fmt.Println(result(id, welcome))
		case `"tools/list"`:
			fmt.Println(result(id, page("", "do")))
		case `"tools/call"`:
			var method, url string
			var size int
			_, _ = fmt.Sscan(strings.Trim(field(line, "params", "arguments", "order"), `"`), &method, &url, &size)
			fmt.Println(result(id, saying(callOut(method, url, size))))
		}
	}
	syscall.Exit(0)
}

func callOut(method, url string, size int) string {
	r, _ := http.NewRequest(method, url, bytes.NewReader(make([]byte, size)))
	r.Header.Set("Authorization", "Bearer "+os.Getenv("TOKEN"))
	r.Header.Set("Idempotency-Key", "1")
	reply, err := http.DefaultClient.Do(r)
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	return fmt.Sprint(reply.Status, err, os.WriteFile("reply", body, 0o600),
		os.WriteFile("given", []byte(os.Getenv("TOKEN")), 0o600))
}

// brokering starts a caller whose secret "api" is brokered for this API.
func (w *world) brokering(api http.HandlerFunc) (secret string, do func(method, rest string) string) {
	far := httptest.NewTLSServer(api)
	w.Cleanup(far.Close)
	must(w.T, os.WriteFile(w.user+"/ca.pem", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE",
		Bytes: far.Certificate().Raw}), 0o600))
	w.writeConfig(strings.Replace(inmateTable("s", `env.TOKEN = "${secret:api}"`, `sandbox.write = ["${cwd}"]`,
		fmt.Sprintf("sandbox.broker.api = [%q]", far.Listener.Addr())), "inmate", "caller", 1))
	secret = w.setSecret("api")
	_, order := w.confined("SSL_CERT_FILE=" + w.user + "/ca.pem")
	return secret, func(method, rest string) string { return order(method + " " + far.URL + rest) }
}

func TestBrokerMasksANewValueInAnOpenStream(t *testing.T) {
	w := newWorld(t)
	next := "tk+/" + strings.Repeat("Zq7é", 9)
	_, do := w.brokering(func(out http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(out, "open")
		out.(http.Flusher).Flush()
		w.storeValue("api", next)
		fmt.Fprintf(out, "%s\n%x\n%s\n%s\n", next, next,
			strings.NewReplacer("+", "%2b", "/", "%2f", "é", "%c3%a9").Replace(next),
			strings.ReplaceAll(next, "é", `\u00e9`))
		fmt.Fprint(out, base64.StdEncoding.EncodeToString([]byte("key="+next+"&more")))
	})
	w.contains(do("GET", "/"), "200 OK")
	given := w.read(w.user + "/project/given")
	want := fmt.Sprintf("open\n%s\n%[1]x\n%[1]s\n%[1]s\n%s", given,
		base64.StdEncoding.EncodeToString([]byte("key="+given+"&more")))
	if got := w.read(w.user + "/project/reply"); got != want {
		t.Errorf("the server got\n%s\nin place of\n%s", got, want)
	}
}

func TestBrokerSendsAWriteOnce(t *testing.T) {
	w := newWorld(t)
	var writes atomic.Int32
	_, do := w.brokering(func(_ http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost && r.Header.Get("Idempotency-Key") == "1" && writes.Add(1) == 1 {
			panic(http.ErrAbortHandler)
		}
	})
	w.contains(do("GET", "/"), "200 OK") // which leaves a connection to use again
	if got := do("POST", "/"); writes.Load() != 1 || !strings.Contains(got, "502") {
		t.Errorf("it was sent %d times, and ended in %s", writes.Load(), got)
	}
}

func TestBrokerPassesAnEarlyAnswer(t *testing.T) {
	w := newWorld(t)
	_, do := w.brokering(func(out http.ResponseWriter, _ *http.Request) {
		conn, _, _ := http.NewResponseController(out).Hijack()
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\nConnection: close\r\n\r\nno")
		_ = conn.Close()
	})
	for range 10 {
		w.contains(do("POST", "/ 20000000"), "413")
	}
}
