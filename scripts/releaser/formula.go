package main

import (
	"bytes"
	_ "embed"
	"text/template"
)

//go:embed formula.rb.tmpl
var formulaText string

type download struct{ system, Arch, Name, SHA256 string }

// formula is the Homebrew formula that installs the archives.
func (r release) formula(downloads []download) (file, error) {
	systems := map[string][]download{}
	for _, d := range downloads {
		if name := map[string]string{"darwin": "macos", "linux": "linux"}[d.system]; name != "" {
			systems[name] = append(systems[name], d)
		}
	}
	var text bytes.Buffer
	err := template.Must(template.New("").Parse(formulaText)).Execute(&text, struct {
		release
		Systems map[string][]download
	}{r, systems})
	return file{"mcpguard.rb", 0o644, text.Bytes()}, err
}
