package keystore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"filippo.io/age"
)

const fileRepair = "restore it from a backup, or move secrets.age and key.txt away and set each secret again"

// fileStore keeps every value in one age file. The key is written first and never replaced,
// so a reader that finds the file finds its key.
type fileStore struct{ dir string }

func (f fileStore) dataPath() string { return filepath.Join(f.dir, "secrets.age") }
func (f fileStore) keyPath() string  { return filepath.Join(f.dir, "key.txt") }

func (f fileStore) get(_ context.Context, name string) (string, error) {
	values, err := f.load()
	if err != nil {
		return "", err
	}
	value, ok := values[name]
	if !ok {
		return "", ErrNotFound
	}
	return string(value), nil
}

func (f fileStore) set(_ context.Context, name, value string) error {
	values, err := f.load()
	if err != nil {
		return err
	}
	values[name] = []byte(value)
	return f.save(values)
}

func (f fileStore) remove(_ context.Context, name string) error {
	values, err := f.load()
	if err != nil {
		return err
	}
	if _, ok := values[name]; !ok {
		return ErrNotFound
	}
	delete(values, name)
	return f.save(values)
}

// correct makes an index tell what the file really holds, since either can be lost without the other.
func (f fileStore) correct(known entries) error {
	held, err := f.names()
	if err != nil {
		return err
	}
	maps.DeleteFunc(known, func(name string, e entry) bool { return !held[name] && !e.Lapsed() && !e.Unfinished })
	for name := range held {
		if _, listed := known[name]; !listed {
			known[name] = entry{Unfinished: ValidName(name)} // mcpguard's own have no Purpose to lose
		}
	}
	return nil
}

// listing is the names in the file that was decrypted last. Each session's start asks for them several times.
type listing struct {
	digest [sha256.Size]byte
	names  map[string]bool
}

var lastListing atomic.Pointer[listing]

func (f fileStore) names() (map[string]bool, error) {
	digest := f.digest()
	if last := lastListing.Load(); last != nil && last.digest == digest {
		return last.names, nil
	}
	values, err := f.load()
	names := map[string]bool{}
	for name := range values {
		names[name] = true
	}
	if len(names) > 0 && f.digest() == digest { // or it was replaced meanwhile
		lastListing.Store(&listing{digest, names})
	}
	return names, err
}

// digest is of the file and its key. If either cannot be read, it is that of no listing.
func (f fileStore) digest() [sha256.Size]byte {
	sealed, _ := os.ReadFile(f.dataPath())
	key, _ := os.ReadFile(f.keyPath())
	return sha256.Sum256(append(sealed, key...))
}

// load returns values as bytes, which JSON carries unchanged even when they are not UTF-8.
func (f fileStore) load() (map[string][]byte, error) {
	sealed, err := os.ReadFile(f.dataPath())
	if errors.Is(err, fs.ErrNotExist) {
		return map[string][]byte{}, nil
	}
	if err != nil {
		return nil, diskError(err)
	}
	key, err := f.key()
	if err != nil {
		return nil, err
	}
	var plain []byte
	reader, err := age.Decrypt(bytes.NewReader(sealed), key)
	if err == nil {
		plain, err = io.ReadAll(reader)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s is damaged or has another key; %s", ErrUnavailable, f.dataPath(), fileRepair)
	}
	return decode[[]byte](plain, f.dataPath(), fileRepair)
}

func (f fileStore) save(values map[string][]byte) error {
	key, err := f.key()
	if errors.Is(err, fs.ErrNotExist) { // load came first, so there is no file that needs the old key
		key, err = age.GenerateX25519Identity()
		if err == nil {
			err = writeFile(f.keyPath(), []byte(key.String()+"\n"))
		}
	}
	if err != nil {
		return err
	}
	var sealed bytes.Buffer
	writer, err := age.Encrypt(&sealed, key.Recipient())
	if err != nil {
		return err
	}
	_, err = writer.Write(encode(values))
	if err = errors.Join(err, writer.Close()); err != nil {
		return err
	}
	return writeFile(f.dataPath(), sealed.Bytes())
}

func (f fileStore) key() (*age.X25519Identity, error) {
	text, err := os.ReadFile(f.keyPath())
	if err != nil {
		return nil, fmt.Errorf("%w: %w; %s", ErrUnavailable, err, fileRepair)
	}
	key, err := age.ParseX25519Identity(strings.TrimSpace(string(text)))
	if err != nil {
		return nil, fmt.Errorf("%w: %s is damaged; %s", ErrUnavailable, f.keyPath(), fileRepair)
	}
	return key, nil
}
