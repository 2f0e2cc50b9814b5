package run

import (
	"bufio"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
)

// Tunnel joins ssh to a host through the agent's proxy, which ssh cannot use by itself.
func Tunnel(address string, stdin io.Reader, stdout io.Writer) error {
	proxy, err := url.Parse(os.Getenv("HTTPS_PROXY"))
	if err != nil {
		return err
	}
	conn, err := net.Dial("tcp", proxy.Host) //nolint:gosec // the one that `run` has set
	if err != nil {
		return fmt.Errorf("cannot reach the proxy of `mcpguard run`: %w", err)
	}
	defer conn.Close()
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Host: address}, Header: http.Header{
		"Proxy-Authorization": {"Basic " + base64.StdEncoding.EncodeToString([]byte(proxy.User.String()))},
	}}
	if err := request.Write(conn); err != nil {
		return err
	}
	in := bufio.NewReader(conn)
	reply, err := http.ReadResponse(in, request) //nolint:bodyclose // the connection is
	if err != nil {
		return err
	}
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("%[1]s cannot be reached (%[2]s); the user can give `mcpguard run` --host %[1]s", address,
			reply.Status)
	}
	go func() {
		_, _ = io.Copy(conn, stdin)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	_, err = io.Copy(stdout, in)
	return err
}
