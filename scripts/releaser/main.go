// Command releaser builds a release whose bytes depend only on the source, the version and Go's version.
// scripts/release runs it.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/mod/semver"
)

var allTargets = []string{
	"darwin/amd64", "darwin/arm64", "linux/amd64", "linux/arm64", "windows/amd64", "windows/arm64",
}

// baseURL leaves out what would end the formula's string or run code in it, and a query.
var baseURL = regexp.MustCompile(`^(https://[\w.-]+(:\d+)?|file://)(/[\w.~%+@:=,&$/-]*)?$`)

type release struct {
	Version, URL string
	source, out  string
	targets      []string
}

func main() {
	r, err := parse(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(2)
	}
	if err := r.write(); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func parse(args []string) (r release, err error) {
	flags := flag.NewFlagSet("scripts/release [flags] VERSION", flag.ExitOnError)
	flags.StringVar(&r.source, "source", ".", "the checkout's `folder`")
	flags.StringVar(&r.out, "out", "", "the `folder` to write (default dist/VERSION in the checkout)")
	flags.StringVar(&r.URL, "url", "",
		"the `address` that the formula downloads the archives from (default the folder's file:// URL)")
	targets := flags.String("targets", strings.Join(allTargets, ","), "the `systems` to build for")
	_ = flags.Parse(args) // it exits on an error
	r.Version = flags.Arg(0)
	if flags.NArg() != 1 || !semver.IsValid(r.Version) || semver.Canonical(r.Version) != r.Version {
		return r, errors.New("give one version, such as v1.2.3 or v1.2.3-rc.1, after any flags")
	}
	r.targets = slices.Compact(slices.Sorted(strings.SplitSeq(*targets, ",")))
	for _, target := range r.targets {
		if !slices.Contains(allTargets, target) {
			return r, fmt.Errorf("there is no target %q; choose from %s", target, strings.Join(allTargets, ","))
		}
	}
	if r.out == "" {
		r.out = filepath.Join(r.source, "dist", r.Version)
	}
	r.out, err = filepath.Abs(r.out)
	if err != nil {
		return r, err
	}
	if r.URL == "" {
		r.URL = "file://" + (&url.URL{Path: "/" + strings.TrimPrefix(filepath.ToSlash(r.out), "/")}).EscapedPath()
	} else if !baseURL.MatchString(r.URL) {
		return r, fmt.Errorf("-url %q is not a folder's https:// or file:// address; percent-encode any unusual "+
			"character", r.URL)
	}
	r.URL = strings.TrimRight(r.URL, "/")
	return r, nil
}

// write saves nothing until every target is built, so that a failure leaves no mixed release.
func (r release) write() error {
	work, err := os.MkdirTemp("", "release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	common, err := r.commonFiles(work)
	if err != nil {
		return err
	}
	var (
		files     []file
		downloads []download
		checksums []byte
	)
	for _, target := range r.targets {
		system, arch, _ := strings.Cut(target, "/")
		path, err := r.build(work, system, arch)
		if err != nil {
			return err
		}
		binary, err := read(path, 0o755)
		if err != nil {
			return err
		}
		notices, err := r.notices(system, arch)
		if err != nil {
			return err
		}
		folder := fmt.Sprintf("mcpguard_%s_%s_%s", r.Version[1:], system, arch)
		archive, err := pack(system, folder, append([]file{binary, notices}, common...))
		if err != nil {
			return err
		}
		sum := fmt.Sprintf("%x", sha256.Sum256(archive.data))
		files = append(files, archive)
		downloads = append(downloads, download{system, arch, archive.name, sum})
		checksums = fmt.Appendf(checksums, "%s  %s\n", sum, archive.name)
	}
	formula, err := r.formula(downloads)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(r.out, 0o755); err != nil { //nolint:gosec // a release is public
		return err
	}
	for _, f := range append(files, file{"checksums.txt", 0o644, checksums}, formula) {
		path := filepath.Join(r.out, f.name)
		if err := os.WriteFile(path, f.data, f.mode); err != nil {
			return err
		}
		fmt.Println(path)
	}
	return nil
}
