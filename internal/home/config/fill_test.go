package config

import (
	"errors"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func marked(text string) (string, error) {
	return expand(text, func(ref part) (string, error) { return "<" + ref.kind + " " + ref.text + ">", nil })
}

func TestReferences(t *testing.T) {
	for text, want := range map[string]string{ //nolint:gosec // references, not credentials
		"a${secret:x.y}b${env:X}${cwd}${arg:12}": "a<secret x.y>b<env X><cwd ><arg 12>",
		"$${cwd} $$${cwd} $$ $":                  "${cwd} $<cwd > $$ $",
		"${FOO:-${env:X}}":                       "${FOO:-<env X>}",
	} {
		if got, err := marked(text); got != want || err != nil {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"${FOO}", "${arg}", "${ENV:-dev}", "${env:-x}", "${CWD}", "${name:0:3}", "${args[@]}", "${", "${}"} {
		if got, err := marked(text); got != text || err != nil {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{
		"${secrets:x}", "${Secret:x}", "${secert:x}", "${scret:x}", "${secret:x", "${secret:}", "${secret: x}", "${ secret:x }",
		"${secret.x}", "${secret:../x}", "${env:X:-y}", "${arg:0}", "${args:1}", "${cwd:x}", "${cwd", "${ cwd }",
	} {
		if got, err := marked(text); err == nil {
			t.Errorf("%s: got %s", text, got)
		}
	}
}

func FuzzReferences(f *testing.F) {
	f.Add("a${secret:x}$${cwd}$$${arg:1}${FOO}${env:")
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := plain(Literal(text)); got != text || err != nil {
			t.Fatalf("escaped, it came back as %q, %v", got, err)
		}
		got, err := expand(text, func(ref part) (string, error) {
			return "${" + strings.TrimSuffix(ref.kind+":"+ref.text, ":") + "}", nil
		})
		if err == nil && !strings.Contains(text, "$${") && got != text {
			t.Fatalf("its parts make %q", got)
		}
	})
}

func TestFill(t *testing.T) {
	root, reads := t.TempDir(), 0
	server := &Server{Name: "s", Launch: Launch{
		Command: "~/bin/x", Cwd: "${arg:1}", PassEnv: []string{"KEPT"},
		Args: []string{"${cwd}", "${env:OTHER}", "${secret:a}"},
		Env:  map[string]string{"TOKEN": "${secret:a}", "LANG": "own"},
	}}
	slots := Slots{
		Cwd: filepath.Join(root, "project"), Args: []string{"~/sub"},
		Env:    []string{"HOME=" + root, "KEPT=a=b", "LANG=shim", "LC_ALL=C", "OTHER=${secret:b}", "", "junk"},
		Secret: func(name string) (string, error) { reads++; return name + "${cwd}", nil },
	}
	want := Filled{
		Command: filepath.Join(root, "bin", "x"), Dir: filepath.Join(slots.Cwd, "~", "sub"),
		Args: []string{slots.Cwd, "${secret:b}", "a${cwd}"},
		Env:  []string{"HOME=" + root, "KEPT=a=b", "LANG=own", "LC_ALL=C", "TOKEN=a${cwd}"},
	}
	if got, err := server.Fill(slots); err != nil || !reflect.DeepEqual(got, want) || reads != 1 {
		t.Errorf("got %+v, %v, after %d reads", got, err, reads)
	}
	server.PassEnv = nil
	if got, _ := server.Fill(slots); !slices.Contains(got.Env, "OTHER=${secret:b}") {
		t.Errorf("without pass_env: %q", got.Env)
	}
	if got, _ := (&Server{}).Fill(Slots{}); got.Env == nil {
		t.Error("a nil environment would be the daemon's")
	}
}

func TestFillErrors(t *testing.T) {
	locked := errors.New("locked")
	slots := Slots{Args: []string{"canary"}, Env: []string{"NUL=canary\x00"}, Secret: func(string) (string, error) { return "", locked }}
	for arg, want := range map[string]string{ //nolint:gosec // references, not credentials
		"":                              "take 0 argument(s) and the editor passed 1",
		"${arg:2}":                      "take 2 argument(s)",
		"${arg:1}${secret:a}${env:FOO}": "did not pass FOO",
		"${arg:1}${env:NUL}":            "NUL character",
		"${arg:1}${cwd}":                "no folder",
		"${arg:1}${secret:a}":           "locked",
	} {
		_, err := (&Server{Launch: Launch{Args: []string{arg}}}).Fill(slots)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "canary") || errors.Is(err, locked) != (want == "locked") {
			t.Errorf("%s: %v", arg, err)
		}
	}
}

func TestWindowsEnvironment(t *testing.T) {
	env := newEnvironment([]string{"Path=a", "SYSTEMROOT=w", "kept=1", "Other=2", `=C:=C:\`}, true).narrowed([]string{"KEPT"})
	env.set("PATH", "b")
	if got := env.list(); !slices.Equal(got, []string{"PATH=b", "SYSTEMROOT=w", "kept=1"}) {
		t.Errorf("got %q", got)
	}
}
