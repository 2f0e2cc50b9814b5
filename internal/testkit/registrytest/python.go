package registrytest

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing/fstest"
)

// PublishPython adds a release for uv. Its Program is a module with a function main.
func (r *Registry) PublishPython(p Package) {
	module := strings.ReplaceAll(p.Name, "-", "_")
	stem := module + "-" + p.Version
	metadata := fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", p.Name, p.Version)
	for name, versions := range p.Dependencies {
		metadata += "Requires-Dist: " + name + versions + "\n"
	}
	files := textFiles(p.Files)
	add := func(name, text string) { files[name] = &fstest.MapFile{Data: []byte(text)} }
	add(stem+".dist-info/METADATA", metadata)
	add(stem+".dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
	add(stem+".dist-info/RECORD", "")
	if p.Program != "" {
		add(module+".py", p.Program)
		add(stem+".dist-info/entry_points.txt", "[console_scripts]\n"+p.Name+" = "+module+":main\n")
	}
	wheel := p.release(stem+"-py3-none-any.whl", func() ([]byte, error) {
		var out bytes.Buffer
		archive := zip.NewWriter(&out)
		err := errors.Join(archive.AddFS(files), archive.Close())
		return out.Bytes(), err
	})
	added := wheel
	if p.Install != "" { // the source of a package whose build runs the script, and then hands over the wheel
		added = p.release(stem+".tar.gz", func() ([]byte, error) {
			built, err := wheel.archive()
			if err != nil {
				return nil, err
			}
			return tarball(textFiles(map[string]string{
				"PKG-INFO":       metadata,
				"pyproject.toml": "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
				"backend.py": p.Install + "\nimport shutil\ndef build_wheel(folder, *_, **__):\n" +
					fmt.Sprintf("    shutil.copy(%q, folder)\n    return %[1]q\n", wheel.file),
				wheel.file: string(built),
			}), stem, true)
		})
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.python[p.Name] = append(r.python[p.Name], added)
}

func (r *Registry) project(name string, releases []*release) ([]byte, error) {
	var files []map[string]any
	for _, each := range releases {
		archive, err := each.archive()
		if err != nil {
			return nil, err
		}
		files = append(files, map[string]any{
			"filename": each.file, "url": r.URL + "/files/simple/" + name + "/-/" + each.file,
			"hashes":      map[string]string{"sha256": fmt.Sprintf("%x", sha256.Sum256(archive))},
			"upload-time": each.published,
		})
	}
	return json.Marshal(map[string]any{"meta": map[string]string{"api-version": "1.1"}, "name": name, "files": files})
}
