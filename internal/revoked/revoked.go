// Package revoked is the list of what the user has taken away. Only the daemon writes it.
package revoked

import (
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/atomicfile"
	"github.com/mcpguard/mcpguard/internal/home"
)

const version = 1

// Access is everything, one server, or one tool of one server.
type Access struct {
	All    bool   `json:"all,omitempty"`
	Server string `json:"server,omitempty"`
	Tool   string `json:"tool,omitempty"`
}

// Everything is the emergency stop.
var Everything = Access{All: true}

func (a Access) String() string {
	switch {
	case a.All:
		return "everything"
	case a.Tool == "":
		return "the server " + a.Server
	}
	return fmt.Sprintf("the tool %q of %s", a.Tool, a.Server)
}

// RestoreCommand is what gives it back.
func (a Access) RestoreCommand() string {
	switch {
	case a.All:
		return "mcpguard restore --all"
	case a.Tool == "":
		return "mcpguard restore " + a.Server
	}
	return fmt.Sprintf("mcpguard restore %s '%s'", a.Server, strings.ReplaceAll(a.Tool, "'", `'\''`))
}

// Valid reports whether it names exactly one of the three.
func (a Access) Valid() bool { return a == Everything || !a.All && a.Server != "" }

// List is what is revoked.
type List []Access

// Server reports whether the whole server is revoked.
func (l List) Server(name string) bool {
	return slices.Contains(l, Everything) || slices.Contains(l, Access{Server: name})
}

// Tools lists the server's tools that are revoked by name.
func (l List) Tools(server string) (names []string) {
	for _, a := range l {
		if a.Server == server && a.Tool != "" {
			names = append(names, a.Tool)
		}
	}
	return names
}

// With returns a copy that has a too.
func (l List) With(a Access) List {
	if slices.Contains(l, a) {
		return l
	}
	return append(slices.Clone(l), a)
}

// Without returns a copy in which a is given back. Lifting the emergency stop leaves what was revoked
// by name, and a server that is given back leaves its tools, since those were decisions of their own.
// If there is only those, they go.
func (l List) Without(a Access) List {
	exact := slices.Contains(l, a)
	return slices.DeleteFunc(slices.Clone(l), func(other Access) bool {
		return other == a || !exact && (a.All || a.Tool == "" && other.Server == a.Server)
	})
}

type file struct {
	Version int  `json:"version"`
	Revoked List `json:"revoked"`
}

func path(h home.Dir) string { return h.State("revoked.json") }

// Load never takes an unreadable list for an empty one: with the error, it says that everything is revoked.
func Load(h home.Dir) (List, error) {
	list, err := read(h)
	for _, name := range marks(h) {
		var access Access
		text, _ := base32.HexEncoding.DecodeString(strings.TrimPrefix(name, markPrefix))
		if json.Unmarshal(text, &access) != nil || !access.Valid() {
			access = Everything
		}
		list = list.With(access)
	}
	return list, err
}

const markPrefix = "revoked-"

// Mark stores one revocation in the name of an empty file, for which a full disk still has room. Anyone may call it.
func Mark(h home.Dir, a Access) error {
	text, _ := json.Marshal(a) // plain data
	return os.WriteFile(h.State(markPrefix+base32.HexEncoding.EncodeToString(text)), nil, 0o600)
}

func marks(h home.Dir) (names []string) {
	files, _ := os.ReadDir(h.State(""))
	for _, file := range files {
		if strings.HasPrefix(file.Name(), markPrefix) {
			names = append(names, file.Name())
		}
	}
	return names
}

func read(h home.Dir) (List, error) {
	data, err := os.ReadFile(path(h))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var stored file
	if err == nil {
		err = json.Unmarshal(data, &stored)
	}
	switch {
	case stored.Version > version:
		return List{Everything}, fmt.Errorf("%s has version %d, so everything counts as revoked; upgrade mcpguard", path(h), stored.Version)
	case err != nil || stored.Version != version || stored.Revoked == nil || slices.ContainsFunc(stored.Revoked, func(a Access) bool { return !a.Valid() }):
		return List{Everything}, fmt.Errorf("%s cannot be read, so everything counts as revoked; `mcpguard restore --all` starts it afresh", path(h))
	}
	return stored.Revoked, nil
}

// Save replaces the file, and the marks.
func Save(h home.Dir, l List) error {
	data, err := json.Marshal(file{version, append(List{}, l...)})
	if err == nil {
		err = atomicfile.Write(path(h), data)
	}
	for _, name := range marks(h) {
		if err == nil {
			err = os.Remove(h.State(name))
		}
	}
	return err
}
