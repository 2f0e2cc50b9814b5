// Package ledger is what outlives a daemon: what the user has revoked, what agents have read, and the tasks that
// no client has collected. Only the daemon writes it, but for MarkRevoked.
package ledger

import (
	"encoding/base32"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
	"github.com/mcpguard/mcpguard/internal/sys/disk"
)

var revokedFormat = disk.Format{Version: 1, Repair: "`mcpguard restore --all` starts it afresh"}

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

// Revoked is what is revoked.
type Revoked []Access

// Server reports whether the whole server is revoked.
func (l Revoked) Server(name string) bool {
	return slices.Contains(l, Everything) || slices.Contains(l, Access{Server: name})
}

// Tools lists the server's tools that are revoked by name.
func (l Revoked) Tools(server string) (names []string) {
	for _, a := range l {
		if a.Server == server && a.Tool != "" {
			names = append(names, a.Tool)
		}
	}
	return names
}

// With returns a copy that has a too.
func (l Revoked) With(a Access) Revoked {
	if slices.Contains(l, a) {
		return l
	}
	return append(slices.Clone(l), a)
}

// Without returns a copy in which a is given back. Lifting the emergency stop leaves what was revoked
// by name, and a server that is given back leaves its tools, since those were decisions of their own.
// If there is only those, they go.
func (l Revoked) Without(a Access) Revoked {
	exact := slices.Contains(l, a)
	return slices.DeleteFunc(slices.Clone(l), func(other Access) bool {
		return other == a || !exact && (a.All || a.Tool == "" && other.Server == a.Server)
	})
}

type revokedFile struct {
	disk.Versioned
	Revoked Revoked `json:"revoked"`
}

func (f *revokedFile) Sound() bool {
	return f.Revoked != nil && !slices.ContainsFunc(f.Revoked, func(a Access) bool { return !a.Valid() })
}

func revokedPath(h home.Dir) string { return h.State("revoked.json") }

// LoadRevoked never takes an unreadable list for an empty one: with the error, it says that everything is revoked.
func LoadRevoked(h home.Dir) (Revoked, error) {
	var stored revokedFile
	err := revokedFormat.Read(revokedPath(h), &stored)
	list := stored.Revoked
	if err != nil {
		list, err = Revoked{Everything}, fmt.Errorf("everything counts as revoked, since the list cannot be read: %w",
			err)
	}
	for _, name := range revokedMarks(h) {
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

// MarkRevoked stores one revocation in the name of an empty file, for which a full disk still has room. Anyone may call
// it.
func MarkRevoked(h home.Dir, a Access) error {
	text, _ := json.Marshal(a) // plain data
	return os.WriteFile(h.State(markPrefix+base32.HexEncoding.EncodeToString(text)), nil, 0o600)
}

func revokedMarks(h home.Dir) (names []string) {
	files, _ := os.ReadDir(h.State(""))
	for _, file := range files {
		if strings.HasPrefix(file.Name(), markPrefix) {
			names = append(names, file.Name())
		}
	}
	return names
}

// SaveRevoked replaces the file, and the marks.
func SaveRevoked(h home.Dir, l Revoked) error {
	err := revokedFormat.Write(revokedPath(h), &revokedFile{Revoked: append(Revoked{}, l...)})
	for _, name := range revokedMarks(h) {
		if err == nil {
			err = os.Remove(h.State(name))
		}
	}
	return err
}
