package sandbox

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/mcpguard/mcpguard/internal/home"
)

// byMounts is true where a wall needs something to stand on. macOS goes by names.
const byMounts = runtime.GOOS == "linux"

// opening is a path that the config grants, or that the server's runtime needs.
type opening struct {
	route
	write, needed bool
	chosen        bool // by the caller
}

// ownPlaces are mcpguard's. An entry of its home may be a link to the user's dotfiles.
func ownPlaces(h home.Dir) []Place {
	places := []Place{{Path: string(h), Closed: true}}
	for _, path := range children(string(h)) {
		if _, err := os.Readlink(path); err == nil {
			places = append(places, Place{Path: path, Closed: true})
		}
	}
	if self, err := os.Executable(); err == nil {
		places = append(places, Place{Path: self})
	}
	return places
}

// placesFor goes by this process's environment too, since the caller's word alone will not do.
func placesFor(h home.Dir, session []string, folders []string) []Place {
	places := slices.Concat(ownPlaces(h), Places(session, folders...))
	own := slices.DeleteFunc(os.Environ(), func(entry string) bool { return slices.Contains(session, entry) })
	if len(own) > 0 {
		for _, place := range Places(own, folders...) {
			place.lent = false
			places = append(places, place)
		}
	}
	return places
}

// fence takes the places out of the view, but for those that an opening names or lies in.
func (b *Box) fence(places []Place, openings []opening) error {
	type wall struct {
		Place
		route
	}
	var walls []wall
	seen, known := map[Place]bool{}, routes{}
	fixed := map[string]bool{} // the links that no fenced process can replace
	for _, place := range places {
		if seen[place] {
			continue
		}
		seen[place] = true
		r := known.to(place.Path)
		walls = append(walls, wall{place, r})
		for link := range r.links {
			fixed[link] = true
		}
	}
	inside := func(path string) bool {
		return slices.ContainsFunc(walls, func(w wall) bool { return within(path, w.end) })
	}
	var opened []grant
	for _, o := range openings {
		forbids := func(w wall) bool { return within(o.end, w.end) && (w.Closed || o.write) }
		if o.chosen && slices.ContainsFunc(walls, forbids) {
			return fmt.Errorf("its sandbox would open %s, which only the config can; if you mean that, write the "+
				"whole path there", o.end)
		}
		for link := range o.links {
			if inside(o.end) && !fixed[link] && !inside(link) && !o.needed {
				return fmt.Errorf("its sandbox would open %s through the link %s, which a server may have made; if "+
					"you mean that, write it in the config", o.end, link)
			}
		}
		closes := func(w wall) bool { return w.Closed && w.end == o.end }
		if !o.needed || len(o.links) == 0 && !slices.ContainsFunc(walls, closes) {
			opened = append(opened, grant{Path: o.end, Write: o.write})
		}
	}
	reopen := func(upTo string) {
		for ; len(opened) > 0 && (upTo == "" || opened[0].Path < upTo); opened = opened[1:] {
			if !b.covers(opened[0].Path, opened[0].Write) {
				b.set(opened[0])
			}
		}
	}
	// From the outside in, so that each finds the view as the folders above it have left it.
	slices.SortFunc(opened, func(a, b grant) int { return strings.Compare(a.Path, b.Path) })
	slices.SortStableFunc(walls, func(a, b wall) int { return strings.Compare(a.end, b.end) })
	for _, w := range walls {
		reopen(w.end)
		if !slices.Contains(opened, grant{Path: w.end, Write: true}) {
			b.raise(w.Place, w.route)
		}
	}
	reopen("")
	return nil
}

// raise walls one place in, if the view has it.
func (b *Box) raise(p Place, r route) {
	g := grant{Path: r.end, Hidden: p.Closed, Wall: true, Soft: p.soft}
	if b.covers(r.end, !p.Closed) {
		if byMounts && p.lent {
			b.lend(r.end)
		}
		if slices.Contains(r.folders, r.end) || p.lent && exists(r.end) || !byMounts {
			b.set(g)
		} else {
			g.Never = p.never
			b.Later = append(b.Later, g)
		}
	}
	// What is a grant of its own cannot be renamed, to make way for another.
	var way []string
	for step := filepath.Dir(r.end); filepath.Dir(step) != step; step = filepath.Dir(step) {
		way = append(way, step)
	}
	for _, folder := range slices.Concat(r.folders, way) {
		if at, _ := b.at(folder); at.Write && at.Path != folder && folder != r.end && isDir(folder) {
			b.insert(grant{Path: folder, Write: true})
		}
	}
	for link := range r.links {
		if b.covers(link, true) {
			b.insert(grant{Path: link, Link: true, Wall: true, Soft: true})
		}
	}
}

// Blocks reports whether the walls hide a path, or keep it from being written.
func (b *Box) Blocks(path string, write bool) bool {
	r, _ := follow(path)
	return !b.covers(cmp.Or(r.end, path), write)
}
