package registrytest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing/fstest"
	"time"

	"golang.org/x/mod/semver"
)

// Publish adds a release for npm. Its highest version is a package's latest.
func (r *Registry) Publish(p Package) {
	files, manifest := textFiles(p.Files), map[string]any{"name": p.Name, "version": p.Version}
	if p.Dependencies != nil {
		manifest["dependencies"] = p.Dependencies
	}
	if p.Program != "" {
		manifest["bin"] = map[string]string{path.Base(p.Name): "cli.js"}
		files["cli.js"] = &fstest.MapFile{Data: []byte("#!/usr/bin/env node\n" + p.Program), Mode: 0o755}
	}
	if p.Install != "" {
		manifest["scripts"] = map[string]string{"postinstall": "node install.js"}
		files["install.js"] = &fstest.MapFile{Data: []byte(p.Install)}
	}
	text, _ := json.Marshal(manifest) //nolint:errchkjson // text, and tables of text
	files["package.json"] = &fstest.MapFile{Data: text}
	r.addNPM(p, text, func() ([]byte, error) { return tarball(files, "package", true) })
}

func (r *Registry) addNPM(p Package, manifest []byte, archive func() ([]byte, error)) {
	added := p.release(path.Base(p.Name)+"-"+p.Version+".tgz", archive)
	added.manifest = manifest
	r.mu.Lock()
	defer r.mu.Unlock()
	if !slices.ContainsFunc(r.npm[p.Name], func(other *release) bool { return other.version == p.Version }) {
		r.npm[p.Name] = append(r.npm[p.Name], added)
	}
}

// packed has the archive of each real package that was asked for, by its folder, for all registries.
var packed sync.Map

// PublishInstalled adds every package that npm has installed in a node_modules, as a year old.
func (r *Registry) PublishInstalled(modules string) error {
	var lock struct{ Packages map[string]struct{} }
	text, err := os.ReadFile(filepath.Join(modules, ".package-lock.json"))
	if err == nil {
		err = json.Unmarshal(text, &lock)
	}
	if err != nil {
		return err
	}
	for _, place := range slices.Sorted(maps.Keys(lock.Packages)) {
		folder := filepath.Join(modules, strings.TrimPrefix(place, "node_modules/"))
		var manifest struct {
			Name, Version                           string
			BundleDependencies, BundledDependencies json.RawMessage
		}
		text, err := os.ReadFile(filepath.Join(folder, "package.json"))
		if err == nil {
			err = json.Unmarshal(text, &manifest)
		}
		if err != nil {
			return err
		}
		bundles := len(manifest.BundleDependencies)+len(manifest.BundledDependencies) > len("false")
		archive, _ := packed.LoadOrStore(folder, sync.OnceValues(func() ([]byte, error) {
			return tarball(os.DirFS(folder), "package", bundles)
		}))
		r.addNPM(Package{Name: manifest.Name, Version: manifest.Version}, text, archive.(func() ([]byte, error)))
	}
	return nil
}

func (r *Registry) packument(name string, releases []*release) ([]byte, error) {
	versions, times, latest := map[string]map[string]any{}, map[string]time.Time{}, ""
	for _, each := range releases {
		var manifest map[string]any
		archive, err := each.archive()
		if err := errors.Join(err, json.Unmarshal(each.manifest, &manifest)); err != nil {
			return nil, err
		}
		sum := sha512.Sum512(archive)
		manifest["dist"] = map[string]string{
			"tarball":   r.URL + "/files/" + name + "/-/" + each.file,
			"integrity": "sha512-" + base64.StdEncoding.EncodeToString(sum[:]),
		}
		versions[each.version], times[each.version] = manifest, each.published
		if semver.Compare("v"+each.version, "v"+latest) > 0 {
			latest = each.version
		}
	}
	return json.Marshal(map[string]any{
		"name": name, "dist-tags": map[string]string{"latest": latest}, "versions": versions, "time": times,
	})
}

func textFiles(texts map[string]string) fstest.MapFS {
	files := fstest.MapFS{}
	for name, text := range texts {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	return files
}

func tarball(files fs.FS, folder string, withModules bool) ([]byte, error) {
	var out bytes.Buffer
	zipped, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	archive := tar.NewWriter(zipped)
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if name == "node_modules" && !withModules {
			return fs.SkipDir
		} else if err != nil || !entry.Type().IsRegular() {
			return err
		}
		info, statErr := entry.Info()
		data, err := fs.ReadFile(files, name)
		if err := cmp.Or(statErr, err); err != nil {
			return err
		}
		mode := int64(0o644 | info.Mode()&0o111)
		err = archive.WriteHeader(&tar.Header{Name: folder + "/" + name, Mode: mode, Size: int64(len(data))})
		if err == nil {
			_, err = archive.Write(data)
		}
		return err
	})
	err = errors.Join(err, archive.Close(), zipped.Close())
	return out.Bytes(), err
}
