package secrets

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"github.com/mcpguard/mcpguard/internal/sys/disk"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
)

// ReadValue asks for a secret without echo if in is a terminal, and otherwise reads all of in,
// less a byte order mark and one final newline.
func ReadValue(in *os.File, prompt io.Writer, name string) (value string, err error) {
	if term.IsTerminal(int(in.Fd())) {
		value, err = ask(in, prompt, name)
	} else {
		value, err = readPiped(in)
	}
	switch {
	case err != nil:
		return "", fmt.Errorf("nothing was stored: %w", err)
	case value == "":
		return "", errors.New("the value is empty; type it at the prompt, or pipe it in")
	case len(value) > limits.SecretBytes:
		return "", fmt.Errorf("the value is longer than %d KiB; check that it is the right one", limits.SecretBytes>>10)
	case strings.Contains(value, "\x00"):
		return "", errors.New("the value has a NUL byte, which no variable or header can carry; save text as UTF-8, " +
			"and encode binary data")
	}
	return value, nil
}

func readPiped(in io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(in, 4*limits.SecretBytes)) // still too long if it was UTF-16
	value, cut := strings.CutSuffix(string(disk.Text(data)), "\n")
	if cut {
		value = strings.TrimSuffix(value, "\r")
	}
	return value, err
}

// ask uses raw mode, because a terminal's own line editing cuts a long token short without a word,
// and term.ReadPassword leaves echo off after Ctrl-C.
func ask(in *os.File, prompt io.Writer, name string) (string, error) {
	before, err := term.MakeRaw(int(in.Fd()))
	if err != nil {
		return "", err
	}
	defer func() {
		_ = term.Restore(int(in.Fd()), before)
		_, _ = fmt.Fprintln(prompt)
	}()
	_, _ = fmt.Fprintf(prompt, "Value of %s (not shown): ", name)
	return readTyped(bufio.NewReaderSize(in, limits.SecretBytes))
}

const (
	ctrlC  = 0x03
	ctrlD  = 0x04
	ctrlU  = 0x15
	rubout = 0x7f
)

func readTyped(keys *bufio.Reader) (string, error) {
	var line []byte
	for {
		key, err := keys.ReadByte()
		if err != nil {
			return "", err
		}
		switch key {
		case '\r', '\n', ctrlD:
			if rest, _ := keys.Peek(keys.Buffered()); len(bytes.TrimSpace(rest)) > 0 {
				return "", errors.New("the prompt takes one line; give a longer value on standard input")
			}
			if bytes.ContainsFunc(line, func(r rune) bool { return r < ' ' && r != '\t' }) {
				return "", errors.New("an arrow or control key was pressed; enter the value again")
			}
			return string(line), nil
		case ctrlC:
			return "", errors.New("interrupted")
		case ctrlU:
			line = nil
		case '\b', rubout:
			_, size := utf8.DecodeLastRune(line)
			line = line[:len(line)-size]
		default:
			line = append(line, key)
		}
	}
}
