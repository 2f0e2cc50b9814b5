package setup

import (
	"cmp"
	"maps"
	"slices"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/editors"
	"github.com/mcpguard/mcpguard/internal/home/config"
	"github.com/mcpguard/mcpguard/internal/home/control"
	"github.com/mcpguard/mcpguard/internal/home/settings"
	"github.com/mcpguard/mcpguard/internal/sys/proc"
)

// Origin stands in for the editor whose entry runs a server or, if there is none, starts it from here.
// Of several entries, it prefers one that gives these arguments.
func Origin(place editors.Place, files []*editors.File, server *config.Server, args ...string) *control.Origin {
	u := &use{entry: new(editors.Entry), translation: &translation{server: server}}
	if len(server.Folders) > 0 && !slices.ContainsFunc(server.Folders, func(folder string) bool {
		return settings.Within(place.Cwd, folder)
	}) {
		u.entry.Folder = server.Folders[0]
	}
	var first *control.Origin
	for _, file := range files {
		for _, entry := range file.Entries {
			if !runs(entry, server.Name) {
				continue
			}
			origin, _ := (&use{entry: entry, translation: &translation{
				server: server, env: entry.Env, args: shimArgs(entry),
			}}).origin(place)
			if slices.Equal(origin.Args.Strings(), args) {
				return origin
			}
			first = cmp.Or(first, origin)
		}
	}
	here, _ := u.origin(place)
	return cmp.Or(first, here)
}

// shimArgs are those of an entry that fill its server's slots.
func shimArgs(entry *editors.Entry) []editors.Value {
	if at := slices.IndexFunc(entry.Args, func(arg editors.Value) bool { return arg.Raw() == "--" }); at >= 0 {
		return entry.Args[at+1:]
	}
	return nil
}

// origin stands in for the entry's editor. known is false if that has a value that no other can have, such as
// one that it asks the user for. A word, or the present folder, is then in its place.
func (u *use) origin(place editors.Place) (_ *control.Origin, known bool) {
	known = true
	expand := func(value editors.Value) string {
		value = slices.Clone(value)
		for i, piece := range value {
			if piece.Placeholder && !piece.Known {
				known, value[i].Resolved = false, "unknown"
				if piece.Text == "${workspaceFolder}" {
					value[i].Resolved = place.Cwd
				}
			}
		}
		text, _ := value.Resolved()
		return text
	}
	given, args := map[string]string{}, []string{}
	for name, value := range u.env {
		given[name] = expand(value)
	}
	for _, arg := range u.args {
		args = append(args, expand(arg))
	}
	expand(u.pass)
	expand(u.entry.Cwd)
	return &control.Origin{
		Server: u.server.Name, Agent: "setup", Inspect: true, Cwd: control.Text(u.folder(place.Cwd)),
		Env: control.Texts(u.entry.Environment(place.Env, given)), Args: control.Texts(args), Umask: proc.Umask(),
		Resources: proc.Inherited(),
		Given:     map[string][]string{u.server.Name: slices.AppendSeq(slices.Clone(u.entry.PassVariables), maps.Keys(given))},
	}, known
}
