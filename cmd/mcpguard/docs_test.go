package main

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/mcpguard/mcpguard/cmd/mcpguard/internal/report"
	"github.com/mcpguard/mcpguard/internal/home/audit"
)

// reference returns the section of docs/cli.md under a heading, or nothing.
func reference(t *testing.T, heading string) string {
	page, err := os.ReadFile("../../docs/cli.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range regexp.MustCompile(`(?m)^#+ `).Split(string(page), -1) {
		if title, body, _ := strings.Cut(section, "\n"); strings.TrimSpace(title) == heading {
			return body
		}
	}
	t.Errorf("docs/cli.md has no heading %q", heading)
	return ""
}

func TestCommandsAreDocumented(t *testing.T) {
	var check func(parent string, commands []*cobra.Command)
	check = func(parent string, commands []*cobra.Command) {
		for _, cmd := range commands {
			if cmd.Hidden {
				continue
			}
			name := parent + cmd.Name()
			check(name+" ", cmd.Commands())
			if cmd.HasAvailableSubCommands() && !cmd.HasAvailableLocalFlags() {
				continue // a group's help lists its commands, which have the examples
			}
			if !strings.Contains(cmd.Example, "mcpguard "+name) {
				t.Errorf("the help of %q has no example of it", name)
			}
			section := reference(t, name)
			cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
				for dashes, word := range map[string]string{"--": flag.Name, "-": flag.Shorthand} {
					if word != "" && !flag.Hidden && !regexp.MustCompile(`[^\w-]`+dashes+word+`[^\w-]`).MatchString(section) {
						t.Errorf("docs/cli.md does not give %s%s under %q", dashes, word, name)
					}
				}
			})
		}
	}
	check("", new(app).commands())
}

func TestStatusFieldsAreDocumented(t *testing.T) {
	section := reference(t, "status")
	var check func(reflect.Type)
	check = func(typ reflect.Type) {
		if typ.Kind() == reflect.Slice || typ.Kind() == reflect.Pointer {
			typ = typ.Elem()
		}
		if typ.Kind() != reflect.Struct || typ == reflect.TypeFor[audit.Record]() { // docs/audit.md has its fields
			return
		}
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "" || name == "-" {
				continue
			}
			if !regexp.MustCompile("`" + name + "(\\[\\])?`").MatchString(section) {
				t.Errorf("docs/cli.md does not give the field %q of %s", name, typ)
			}
			check(field.Type)
		}
	}
	check(reflect.TypeFor[report.Status]())
}
