package keystore

import (
	"sync"
	"sync/atomic"
	"testing"

	"github.com/godbus/dbus/v5"
	ss "github.com/zalando/go-keyring/secret_service"

	"github.com/mcpguard/mcpguard/internal/testkit/keychaintest"
)

// itemLocker is a Secret Service with one item in an open collection. Like KeePassXC, it keeps the item
// locked for each connection until the user has allowed that one.
type itemLocker struct {
	allowed sync.Map
	consent atomic.Bool
	prompts atomic.Int32

	empty, locksAtSearch, shut atomic.Bool
}

const lockedItem dbus.ObjectPath = secretsPath + "/item"

func (l *itemLocker) serve(t *testing.T, conn *dbus.Conn) {
	locked := func(who dbus.Sender) bool { _, may := l.allowed.Load(who); return !may }
	for api, methods := range map[string]map[string]any{
		"org.freedesktop.DBus.Properties": {"Get": func(who dbus.Sender, api, _ string) (dbus.Variant, *dbus.Error) {
			if api == secretsAPI+"Service" {
				return dbus.MakeVariant([]dbus.ObjectPath{}), nil
			}
			return dbus.MakeVariant(l.shut.Load() || api == secretsAPI+"Item" && locked(who)), nil
		}},
		secretsAPI + "Service": {
			"OpenSession": func(string, dbus.Variant) (dbus.Variant, dbus.ObjectPath, *dbus.Error) {
				return dbus.MakeVariant(""), secretsPath + "/session", nil
			},
			"Unlock": func([]dbus.ObjectPath) ([]dbus.ObjectPath, dbus.ObjectPath, *dbus.Error) {
				return nil, secretsPath + "/prompt", nil
			},
		},
		secretsAPI + "Prompt": {"Prompt": func(who dbus.Sender, _ string) *dbus.Error {
			var opened []dbus.ObjectPath
			if l.prompts.Add(1); l.consent.Load() {
				l.allowed.Store(who, nil)
				opened = append(opened, lockedItem)
			}
			_ = conn.Emit(secretsPath+"/prompt", secretsAPI+"Prompt.Completed", opened == nil, dbus.MakeVariant(opened))
			return nil
		}},
		secretsAPI + "Collection": {"SearchItems": func(map[string]string) ([]dbus.ObjectPath, *dbus.Error) {
			if l.shut.Store(l.locksAtSearch.Load()); l.empty.Load() {
				return nil, nil
			}
			return []dbus.ObjectPath{lockedItem}, nil
		}},
		secretsAPI + "Item": {"GetSecret": func(who dbus.Sender, session dbus.ObjectPath) (ss.Secret, *dbus.Error) {
			if locked(who) {
				return ss.Secret{}, dbus.NewError(secretsAPI+"Error.IsLocked", nil)
			}
			return ss.NewSecret(session, "value"), nil
		}},
	} {
		must(t, conn.ExportSubtreeMethodTable(methods, "/org/freedesktop", api))
	}
	_, err := conn.RequestName(secretsName, 0)
	must(t, err)
}

func TestItemThatIsLockedByItself(t *testing.T) {
	session, service := keychaintest.New(t), new(itemLocker)
	session.StartBus()
	service.serve(t, session.Connect())
	s := Open(t.TempDir(), OS)
	prompted := func(want int32) {
		t.Helper()
		if got := service.prompts.Load(); got != want {
			t.Fatalf("%d prompts, want %d", got, want)
		}
	}
	_, err := s.All(t.Context(), "a")
	wantError(t, err, ErrLocked, "locked")
	prompted(0)

	_, err = s.Get(t.Context(), "a")
	wantError(t, err, ErrLocked, "allow mcpguard")
	service.consent.Store(true)
	wantValue(t, s, "a", "value")
	wantValue(t, Open(t.TempDir(), OS), "a", "value")
	if all, err := s.All(t.Context(), "a"); all["a"] != "value" {
		t.Errorf("once allowed: %v, %v", all, err)
	}
	prompted(2)
}

func TestAKeychainThatLocksDuringASearchHasLostNothing(t *testing.T) {
	session, service := keychaintest.New(t), new(itemLocker)
	session.StartBus()
	service.serve(t, session.Connect())
	service.empty.Store(true)
	s := Open(t.TempDir(), OS)
	_, err := s.Get(t.Context(), "a")
	wantError(t, err, ErrNotFound, "not set")
	service.locksAtSearch.Store(true)
	for _, empty := range []bool{true, false} {
		service.shut.Store(false)
		service.empty.Store(empty)
		_, err = s.Get(t.Context(), "a")
		wantError(t, err, ErrLocked, "unlock it")
	}
	if service.prompts.Load() > 0 {
		t.Error("the user was asked to unlock it")
	}
}
