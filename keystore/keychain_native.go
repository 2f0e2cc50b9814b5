//go:build darwin || windows

package keystore

import (
	"context"
	"errors"
	"os/exec"
	"runtime"
	"slices"

	"github.com/zalando/go-keyring"

	"github.com/mcpguard/mcpguard/internal/sys/textutil"
)

func platformKeychain() backend { return chunked{native{}} }

// lockedScript asks for the default keychain's state, which the security tool cannot do without a prompt.
const lockedScript = `ObjC.import("Security");
ObjC.bindFunction("SecKeychainGetStatus", ["int", ["void *", "unsigned int *"]]);
var state = Ref("unsigned int");
$.SecKeychainGetStatus(null, state) == 0 && (state[0] & 1) == 0`

// wouldPrompt reports whether a read would ask for the keychain's password. Windows never asks.
func wouldPrompt(ctx context.Context) bool {
	if runtime.GOOS != "darwin" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	locked, _ := exec.CommandContext(ctx, "/usr/bin/osascript", "-l", "JavaScript", "-e", lockedScript).Output()
	return string(locked) == "true\n"
}

// native is the macOS Keychain or the Windows Credential Manager.
type native struct{}

func (native) get(ctx context.Context, name string) (string, error) {
	return within(ctx, func() (string, error) {
		value, err := keyring.Get(service, account(name))
		return value, classify(err)
	})
}

func (native) set(ctx context.Context, name, value string) error {
	_, err := within(ctx, func() (string, error) { return "", classify(keyring.Set(service, account(name), value)) })
	return err
}

func (native) remove(ctx context.Context, name string) error {
	_, err := within(ctx, func() (string, error) { return "", classify(keyring.Delete(service, account(name))) })
	return err
}

var capital = textutil.LazyRegexp(`[A-Z]`)

// account marks capitals on Windows, which would take "API" and "api" for one item.
func account(name string) string {
	if runtime.GOOS == "windows" {
		return capital().ReplaceAllString(name, "^$0")
	}
	return name
}

// lockedExits are how macOS's security tool reports that it may not prompt, that the password
// was wrong, and that the prompt was cancelled.
var lockedExits = []int{36, 51, 128}

func classify(err error) error {
	var exit *exec.ExitError
	switch {
	case err == nil:
		return nil
	case errors.Is(err, keyring.ErrNotFound):
		return ErrNotFound
	case errors.As(err, &exit) && slices.Contains(lockedExits, exit.ExitCode()):
		return errKeychainLocked
	default:
		return keychainUnavailable(err)
	}
}
