//go:build interop && linux

// Package interoptest tests the built mcpguard with other people's programs. scripts/interop runs it.
package interoptest

import (
	"errors"
	"fmt"
	"net"
	"os"
	"testing"
	"time"
)

// Set by scripts/interop.
var (
	npmDir     = os.Getenv("INTEROP_NPM")  // the folder node/, with its packages installed
	searchPath = os.Getenv("INTEROP_PATH") // mcpguard, Node and the packages' commands
)

// patience bounds every wait. It only turns a hang into a failure, so it is generous.
const patience = 60 * time.Second

func TestMain(m *testing.M) {
	if err := checkContained(); err != nil {
		fmt.Fprintf(os.Stderr, "%v; run these tests with scripts/interop\n", err)
		os.Exit(1)
	}
	m.Run()
}

// checkContained keeps real editors from starting where they could reach a network.
func checkContained() error {
	if npmDir == "" || searchPath == "" {
		return errors.New("INTEROP_NPM or INTEROP_PATH is not set")
	}
	interfaces, err := net.Interfaces()
	if err != nil {
		return err
	}
	for _, each := range interfaces {
		if each.Flags&net.FlagUp != 0 && each.Flags&net.FlagLoopback == 0 {
			return fmt.Errorf("the network interface %s is up", each.Name)
		}
	}
	return os.Setenv("PATH", searchPath)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func waitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
