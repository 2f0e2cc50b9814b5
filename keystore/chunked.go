package keystore

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
)

const (
	itemBytes  = 2560 // the most that Windows takes; macOS takes a little more
	headPrefix = "mcpguard-chunks:"
	headFormat = headPrefix + "1 %d %d %s" // bank, count, digest
)

// chunked fits long values into a keychain with small items. A value that fits is one item.
// A longer one goes into whichever of two banks of items is not in use, and only then is the
// secret's own item, the head, pointed at it: an interrupted write keeps the old value.
type chunked struct{ items backend }

type head struct {
	bank, count int
	digest      string
}

func parseHead(text string) (h head, ok bool) {
	_, err := fmt.Sscanf(text, headFormat, &h.bank, &h.count, &h.digest)
	return h, err == nil
}

func chunkName(name string, bank, number int) string {
	return fmt.Sprintf("%s#%d.%d", name, bank, number)
}

func digest(value string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(value))) }

func (c chunked) get(ctx context.Context, name string) (string, error) {
	for previous := ""; ; {
		text, err := c.items.get(ctx, name)
		if err != nil || !strings.HasPrefix(text, headPrefix) {
			return text, err
		}
		h, ok := parseHead(text)
		if !ok || text == previous {
			return "", fmt.Errorf("%w: its keychain items are damaged, or from a newer mcpguard; upgrade, or set "+
				"it again", ErrUnavailable)
		}
		chunks, err := c.readBank(ctx, name, h.bank)
		if err != nil {
			return "", err
		}
		if value := strings.Join(chunks, ""); len(chunks) == h.count && digest(value) == h.digest {
			return value, nil
		}
		previous = text // a writer may have moved the head meanwhile
	}
}

func (c chunked) set(ctx context.Context, name, value string) error {
	old, err := c.items.get(ctx, name)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	if len(value) <= itemBytes && !strings.HasPrefix(value, headPrefix) {
		if err := c.items.set(ctx, name, value); err != nil {
			return err
		}
		return c.clear(ctx, name, 0, 1)
	}
	bank := 0
	if h, ok := parseHead(old); ok && h.bank == 0 {
		bank = 1
	}
	if err := c.clear(ctx, name, bank); err != nil {
		return err
	}
	count := 0
	for at := 0; at < len(value); at += itemBytes {
		if err := c.items.set(ctx, chunkName(name, bank, count), value[at:min(at+itemBytes, len(value))]); err != nil {
			return err
		}
		count++
	}
	if err := c.items.set(ctx, name, fmt.Sprintf(headFormat, bank, count, digest(value))); err != nil {
		return err
	}
	return c.clear(ctx, name, 1-bank)
}

func (c chunked) remove(ctx context.Context, name string) error {
	removed := c.items.remove(ctx, name)
	if removed != nil && !errors.Is(removed, ErrNotFound) {
		return removed
	}
	if err := c.clear(ctx, name, 0, 1); err != nil {
		return err
	}
	return removed
}

func (c chunked) readBank(ctx context.Context, name string, bank int) ([]string, error) {
	var chunks []string
	for {
		chunk, err := c.items.get(ctx, chunkName(name, bank, len(chunks)))
		if errors.Is(err, ErrNotFound) {
			return chunks, nil
		}
		if err != nil {
			return nil, err
		}
		chunks = append(chunks, chunk)
	}
}

// clear deletes from the last chunk down, so that the next writer finds what an interruption left.
func (c chunked) clear(ctx context.Context, name string, banks ...int) error {
	for _, bank := range banks {
		chunks, err := c.readBank(ctx, name, bank)
		for number := len(chunks) - 1; err == nil && number >= 0; number-- {
			err = c.items.remove(ctx, chunkName(name, bank, number))
		}
		if err != nil {
			return err
		}
	}
	return nil
}
