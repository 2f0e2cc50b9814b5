package guard

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpguard/mcpguard/internal/policy/mask"
	"github.com/mcpguard/mcpguard/internal/sys/limits"
	"github.com/mcpguard/mcpguard/mcp"
)

var (
	alarmFolder = flag.String("folder", "", "the files that TestFalseAlarms reads")
	alarmPII    = flag.Bool("pii", false, "TestFalseAlarms masks personal data too")
)

// TestFalseAlarms is scripts/falsealarms. It fails only if the shortcut for plain messages misses something.
func TestFalseAlarms(t *testing.T) {
	if *alarmFolder == "" {
		t.Skip("run scripts/falsealarms")
	}
	r, files, total := withSecrets(1), os.DirFS(*alarmFolder), map[string]int{}
	r.PII = *alarmPII
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		if info, err := entry.Info(); err != nil || info.Size() > limits.MessageBytes/2 {
			total["files skipped"]++
			return err
		}
		text, err := fs.ReadFile(files, name)
		if err != nil || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
			total["files skipped"]++
			return err
		}
		quoted, _ := jsontext.AppendQuote(nil, text)
		message, err := mcp.Parse(textResult(string(quoted[1 : len(quoted)-1])))
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		redacted, found, err := Redact(message, mcp.MethodCallTool, r)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		total["files read"], total["bytes read"] = total["files read"]+1, total["bytes read"]+len(text)
		if found.Suspect != "" {
			total["files with "+found.Suspect]++
			fmt.Printf("%s: %s\n", name, found.Suspect)
		}
		if found.Hidden {
			fmt.Printf("%s: tag characters\n", name)
		}
		if mask.Holds(text) {
			fmt.Printf("%s: could not be written, for a mask\n", name)
		}
		spans := r.find(text)
		if altered := !bytes.Equal(redacted.Raw, message.Raw); altered {
			total["files altered"]++
		} else if len(spans) > 0 {
			t.Errorf("%s: the shortcut missed %s", name, spans[0].With)
		}
		for _, format := range found.Masked {
			total["files with "+format]++
		}
		line, counted := 1, 0
		for _, span := range spans {
			line, counted = line+bytes.Count(text[counted:span.Start], []byte("\n")), span.Start
			fmt.Printf("%s:%d: %s\n", name, line, span.With)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	fmt.Println(total)
}
