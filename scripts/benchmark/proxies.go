package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strings"
	"time"
)

// supergateway keeps one server for the session, and logs nothing.
func (r *rig) supergateway(ctx context.Context) (*client, error) {
	quoted := "'" + strings.ReplaceAll(r.self, "'", `'\''`) + "'" // it runs the command with a shell
	return r.proxy(ctx, "supergateway", "8001", "supergateway", "--port", "8001",
		"--outputTransport", "streamableHttp", "--stateful", "--logLevel", "none", "--stdio", "exec "+quoted+" server")
}

// mcpProxy keeps no events for replay, and does not ask which protocol form a request has.
func (r *rig) mcpProxy(ctx context.Context) (*client, error) {
	return r.proxy(ctx, "mcp-proxy", "8002", "mcp-proxy", "--port", "8002",
		"--host", "127.0.0.1", "--server", "stream", "--no-eventStore", "--no-modern", "--", r.self, "server")
}

// relayedHTTP is the floor for a front that is built on net/http.
func (r *rig) relayedHTTP(ctx context.Context) (*client, error) {
	return r.proxy(ctx, "relay", "8003", r.self, "http-relay", "8003")
}

// proxy starts a program that serves /mcp. Any port is free, since the network namespace is the benchmark's own.
func (r *rig) proxy(ctx context.Context, route, port, program string, args ...string) (*client, error) {
	if err := checkContained(); err != nil {
		return nil, err
	}
	if _, _, err := r.start(r.withSecret(r.command(ctx, program, args...))); err != nil {
		return nil, err
	}
	address := "127.0.0.1:" + port
	for ctx.Err() == nil {
		if conn, err := net.Dial("tcp", address); err == nil {
			_ = conn.Close()
			return newClient(route, newStreamable(ctx, "http://"+address+"/mcp"))
		}
		time.Sleep(50 * time.Millisecond)
	}
	return nil, fmt.Errorf("%s did not listen on %s", route, address)
}

// checkContained keeps a proxy that asks for no token, and binds every interface, off the network.
func checkContained() error {
	interfaces, err := net.Interfaces()
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 && each.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the network interface %s is up; run this with scripts/bench", each.Name)
		}
	}
	return err
}

func (r *rig) guardedHTTP(ctx context.Context) (*client, error) {
	if err := r.configure(ctx); err != nil {
		return nil, err
	}
	output, err := r.run(ctx, "", "token", "new", "bench", "--json")
	if err != nil {
		return nil, err
	}
	var issued struct{ URL, Token string }
	if err := json.Unmarshal(output, &issued); err != nil {
		return nil, fmt.Errorf("mcpguard token new: %w", err)
	}
	session := newStreamable(ctx, issued.URL)
	session.header.Set("Authorization", "Bearer "+issued.Token)
	c, err := newClient("mcpguard", session)
	if err != nil {
		return nil, err
	}
	return c, r.checkMasked(c)
}
