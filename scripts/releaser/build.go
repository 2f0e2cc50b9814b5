package main

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
)

type file struct {
	name string
	mode fs.FileMode
	data []byte
}

func read(path string, mode fs.FileMode) (file, error) {
	data, err := os.ReadFile(path)
	return file{filepath.Base(path), mode, data}, err
}

// build compiles the command under work, and returns its path.
func (r release) build(work, system, arch string) (string, error) {
	path := filepath.Join(work, system+"_"+arch, "mcpguard")
	if system == "windows" {
		path += ".exe"
	}
	cmd := r.goCommand(system, arch, "build", "-trimpath", "-buildvcs=false", "-o", path,
		"-ldflags=-s -w -buildid= -X github.com/mcpguard/mcpguard/internal/sys/proc.release="+r.Version,
		"./cmd/mcpguard")
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("cannot build for %s/%s: %w", system, arch, err)
	}
	return path, nil
}

func (r release) goCommand(system, arch string, args ...string) *exec.Cmd {
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Stderr = r.source, os.Stderr
	// Each is given a value, since an empty one would let `go env -w` decide.
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+arch, "CGO_ENABLED=0",
		"GOAMD64=v1", "GOARM64=v8.0", "GOFIPS140=off", "GOFLAGS=-mod=readonly", "GOWORK=off")
	return cmd
}

// commonFiles is what every archive holds beside the binary.
func (r release) commonFiles(work string) (files []file, err error) {
	for _, name := range []string{"LICENSE", "README.md"} {
		text, err := read(filepath.Join(r.source, name), 0o644)
		if err != nil {
			return nil, err
		}
		files = append(files, text)
	}
	native, err := r.build(work, runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	for _, each := range []struct{ shell, name string }{
		{"bash", "mcpguard.bash"}, {"fish", "mcpguard.fish"}, {"powershell", "mcpguard.ps1"}, {"zsh", "_mcpguard"},
	} {
		cmd := exec.Command(native, "completion", each.shell)
		cmd.Env, cmd.Stderr = []string{"MCPGUARD_HOME=" + work}, os.Stderr
		script, err := cmd.Output()
		if err != nil {
			return nil, fmt.Errorf("cannot make the completions for %s: %w", each.shell, err)
		}
		files = append(files, file{"completions/" + each.name, 0o644, script})
	}
	return files, nil
}
