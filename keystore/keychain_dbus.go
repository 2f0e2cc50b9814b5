//go:build !darwin && !windows

package keystore

import (
	"context"
	"errors"

	"github.com/godbus/dbus/v5"
	ss "github.com/zalando/go-keyring/secret_service"

	"github.com/mcpguard/mcpguard/internal/sessionbus"
)

const (
	secretsName = "org.freedesktop.secrets"
	secretsPath = "/org/freedesktop/secrets"
	secretsAPI  = "org.freedesktop.Secret."
)

func platformKeychain() backend { return secretService{sessionbus.Address()} }

// wouldPrompt is false: a read of a locked collection only fails.
func wouldPrompt(context.Context) bool { return false }

// secretService uses go-keyring's client over a connection of its own for each operation.
// The library's shared one would launch a bus where there is none, and cannot be cancelled.
type secretService struct{ address string }

// collection is the unlocked collection that holds the items.
type collection struct {
	client  *ss.SecretService
	object  dbus.BusObject
	session dbus.ObjectPath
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
		conn, err := dbus.Connect(s.address, dbus.WithContext(ctx))
		if err != nil {
			return "", keychainUnavailable(err)
		}
		defer func() { _ = conn.Close() }()
		c, err := openCollection(conn)
		if err != nil {
			return "", classify(err)
		}
		value, err := action(c)
		return value, classify(err)
	})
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
	var locked bool
	if err := c.object.StoreProperty(secretsAPI+"Collection.Locked", &locked); err != nil {
		return c, err
	}
	if locked {
		return c, errKeychainLocked
	}
	err := conn.Object(secretsName, secretsPath).
		Call(secretsAPI+"Service.OpenSession", 0, "plain", dbus.MakeVariant("")).Store(new(dbus.Variant), &c.session)
	return c, err
}

func (c collection) find(name string) ([]dbus.ObjectPath, error) {
	items, err := c.client.SearchItems(c.object, attributes(name))
	if err == nil && len(items) == 0 {
		return nil, ErrNotFound
	}
	return items, err
}
