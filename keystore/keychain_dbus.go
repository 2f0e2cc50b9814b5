//go:build !darwin && !windows

package keystore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/godbus/dbus/v5"
	ss "github.com/zalando/go-keyring/secret_service"

	"github.com/mcpguard/mcpguard/internal/sys/desktop"
)

const (
	secretsName = "org.freedesktop.secrets"
	secretsPath = "/org/freedesktop/secrets"
	secretsAPI  = "org.freedesktop.Secret."
)

func platformKeychain() backend { return secretService{desktop.BusAddress()} }

// wouldPrompt is false: a read of a locked collection only fails.
func wouldPrompt(context.Context) bool { return false }

// secretService uses go-keyring's client over a connection of its own for each operation, as a rule.
// The library's shared one would launch a bus where there is none, and cannot be cancelled.
type secretService struct{ address string }

// collection is the unlocked collection that holds the items.
type collection struct {
	client  *ss.SecretService
	object  dbus.BusObject
	session dbus.ObjectPath
	unlock  func(item dbus.ObjectPath) bool
}

func attributes(name string) map[string]string {
	return map[string]string{"service": service, "username": name}
}

func (s secretService) get(ctx context.Context, name string) (string, error) {
	return s.with(ctx, func(c collection) (string, error) {
		items, err := c.find(name)
		if err != nil {
			return "", err
		}
		secret, err := c.client.GetSecret(items[0], c.session)
		if err != nil {
			return "", err
		}
		return string(secret.Value), nil
	})
}

func (s secretService) set(ctx context.Context, name, value string) error {
	_, err := s.with(ctx, func(c collection) (string, error) {
		secret := ss.NewSecret(c.session, value)
		// An item made by another tool has more attributes, so CreateItem might add a twin beside it.
		items, err := c.find(name)
		if errors.Is(err, ErrNotFound) {
			return "", c.client.CreateItem(c.object, service+": "+name, attributes(name), secret)
		}
		for _, item := range items {
			err = errors.Join(err, c.client.Object(secretsName, item).Call(secretsAPI+"Item.SetSecret", 0, secret).Err)
		}
		return "", err
	})
	return err
}

func (s secretService) remove(ctx context.Context, name string) error {
	_, err := s.with(ctx, func(c collection) (string, error) {
		items, err := c.find(name)
		for _, item := range items {
			err = errors.Join(err, c.client.Delete(item))
		}
		return "", err
	})
	return err
}

func (s secretService) with(ctx context.Context, action func(collection) (string, error)) (string, error) {
	return within(ctx, func() (string, error) {
		conn, done, err := s.connect(ctx)
		if err != nil {
			return "", keychainUnavailable(err)
		}
		defer done()
		c, err := openCollection(conn)
		if err != nil {
			return "", classify(err)
		}
		defer conn.Object(secretsName, c.session).CallWithContext(ctx, secretsAPI+"Session.Close", 0)
		c.unlock = func(item dbus.ObjectPath) bool {
			if ctx.Value(unprompted{}) != nil {
				return false
			}
			allowed.Store(s.address, conn)
			return unlockItem(ctx, conn, item)
		}
		value, err := action(c)
		return value, classify(err)
	})
}

// allowed has, by address, the connection that has asked for an item. KeePassXC remembers the user's answer
// only for as long as that lasts.
var allowed sync.Map

// connect's connection ends with ctx or at done, unless it has become the allowed one.
func (s secretService) connect(ctx context.Context) (conn *dbus.Conn, done func(), err error) {
	if kept, found := allowed.Load(s.address); found && kept.(*dbus.Conn).Connected() {
		return kept.(*dbus.Conn), func() {}, nil
	}
	life, end := context.WithCancel(context.Background())
	connecting := context.AfterFunc(ctx, end)
	conn, err = dbus.Connect(s.address, dbus.WithContext(life))
	connecting()
	if err != nil {
		end()
		return nil, nil, err
	}
	release := func() {
		if kept, _ := allowed.Load(s.address); kept != conn {
			end()
		}
	}
	working := context.AfterFunc(ctx, release)
	return conn, func() { working(); release() }, nil
}

// unlockItem is ours because go-keyring's works only on its shared connection.
func unlockItem(ctx context.Context, conn *dbus.Conn, item dbus.ObjectPath) bool {
	var opened []dbus.ObjectPath
	var prompt dbus.ObjectPath
	err := conn.Object(secretsName, secretsPath).
		CallWithContext(ctx, secretsAPI+"Service.Unlock", 0, []dbus.ObjectPath{item}).Store(&opened, &prompt)
	if err != nil || prompt == "/" {
		return len(opened) > 0
	}
	signals, match := make(chan *dbus.Signal, 8), dbus.WithMatchObjectPath(prompt)
	conn.Signal(signals)
	defer func() { conn.RemoveSignal(signals); _ = conn.RemoveMatchSignal(match) }()
	dialog := conn.Object(secretsName, prompt)
	if conn.AddMatchSignal(match) != nil || dialog.CallWithContext(ctx, secretsAPI+"Prompt.Prompt", 0, "").Err != nil {
		return false
	}
	for {
		select {
		case <-ctx.Done(): // the dialog stays, and a late answer serves the next try
			return false
		case signal, open := <-signals:
			if !open || signal.Path == prompt {
				var dismissed bool
				return open && dbus.Store(signal.Body, &dismissed, new(dbus.Variant)) == nil && !dismissed
			}
		}
	}
}

func classify(err error) error {
	var remote dbus.Error
	switch {
	case err == nil, errors.Is(err, ErrNotFound), errors.Is(err, ErrLocked):
		return err
	case errors.As(err, &remote) && remote.Name == secretsAPI+"Error.IsLocked":
		return errKeychainLocked
	default:
		return keychainUnavailable(err)
	}
}

// openCollection never asks to unlock: that prompt may be on a screen that nobody is watching.
func openCollection(conn *dbus.Conn) (collection, error) {
	c := collection{client: &ss.SecretService{Conn: conn}}
	c.object = c.client.GetLoginCollection()
	if err := c.checkOpen(); err != nil {
		return c, err
	}
	err := conn.Object(secretsName, secretsPath).
		Call(secretsAPI+"Service.OpenSession", 0, "plain", dbus.MakeVariant("")).Store(new(dbus.Variant), &c.session)
	return c, err
}

func (c collection) checkOpen() error {
	var locked bool
	err := c.object.StoreProperty(secretsAPI+"Collection.Locked", &locked)
	if err == nil && locked {
		return errKeychainLocked
	}
	return err
}

func (c collection) find(name string) ([]dbus.ObjectPath, error) {
	items, err := c.client.SearchItems(c.object, attributes(name))
	if err == nil && len(items) == 0 {
		// One that was locked a moment ago finds nothing, and a login that is not found is given up.
		return nil, cmp.Or(c.checkOpen(), ErrNotFound)
	}
	// In an open collection KeePassXC locks each item until a client asks for it, and may then ask the user.
	for _, item := range items {
		var locked bool
		if err := c.client.Object(secretsName, item).StoreProperty(secretsAPI+"Item.Locked", &locked); err != nil {
			return nil, err
		}
		if !locked {
			continue
		}
		if err := c.checkOpen(); err != nil { // it may be the whole collection, for which nobody is asked
			return nil, err
		}
		if !c.unlock(item) {
			return nil, fmt.Errorf("%w for this item; try again, and allow mcpguard when the keychain asks", ErrLocked)
		}
	}
	return items, err
}
