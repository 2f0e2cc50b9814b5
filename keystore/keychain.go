package keystore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os/user"
	"path/filepath"
	"sync"
)

// service is the name under which a keychain shows mcpguard's items.
const service = "mcpguard"

var errKeychainLocked = fmt.Errorf("%w; unlock it and try again", ErrLocked)

func keychainUnavailable(cause error) error {
	return fmt.Errorf("%w: cannot use the OS keychain (%w); start it or log in to the desktop, "+
		"or run `mcpguard secret move file` from a session that has it", ErrUnavailable, cause)
}

// keychain is one home's share of the items in the OS keychain.
type keychain struct {
	items  backend
	suffix func() string
}

func newKeychain(dir string, items backend) keychain {
	return keychain{items, sync.OnceValue(func() string {
		// The account's home and not $HOME, so that a trial under another HOME cannot replace real secrets.
		account, err := user.Current()
		if err != nil {
			return itemSuffix(dir, "")
		}
		return itemSuffix(dir, account.HomeDir)
	})}
}

// itemSuffix keeps the items of different homes apart. The default home has none.
func itemSuffix(dir, userHome string) string {
	dir = realPath(dir)
	if userHome != "" && dir == realPath(filepath.Join(userHome, ".mcpguard", "keystore")) {
		return ""
	}
	sum := sha256.Sum256([]byte(dir))
	return fmt.Sprintf("@%x", sum[:8])
}

// realPath gives a folder one spelling, the same before and after it is created.
func realPath(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if parent := filepath.Dir(path); parent != path {
		return filepath.Join(realPath(parent), filepath.Base(path))
	}
	return path
}

func (k keychain) get(ctx context.Context, name string) (string, error) {
	return k.items.get(ctx, name+k.suffix())
}

func (k keychain) set(ctx context.Context, name, value string) error {
	return k.items.set(ctx, name+k.suffix(), value)
}

func (k keychain) remove(ctx context.Context, name string) error {
	return k.items.remove(ctx, name+k.suffix())
}

// within gives up on call when ctx ends, because go-keyring takes no context.
func within(ctx context.Context, call func() (string, error)) (string, error) {
	type result struct {
		value string
		err   error
	}
	done := make(chan result, 1)
	if ctx.Err() == nil {
		go func() {
			defer func() {
				// go-keyring panics when the bus closes while a prompt is open.
				if recover() != nil {
					done <- result{err: keychainUnavailable(errors.New("it broke off"))}
				}
			}()
			value, err := call()
			done <- result{value, err}
		}()
	}
	select {
	case r := <-done:
		if r.err == nil || ctx.Err() == nil {
			return r.value, r.err
		}
	case <-ctx.Done():
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return "", ctx.Err()
	}
	return "", fmt.Errorf("%w from the keychain; answer its prompt or restart it, and try again", ErrTimeout)
}
