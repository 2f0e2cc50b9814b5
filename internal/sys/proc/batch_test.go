package proc

import "testing"

func TestBatchLine(t *testing.T) {
	for arg, want := range map[string]string{
		"":             `""`,
		"a & b|^!":     `"a & b|^!"`,
		`C:\dir\`:      `"C:\dir\\"`,
		`{"a":"b\"c"}`: `"{""a"":""b\\""c""}"`,
		`" & calc & "`: `""" & calc & """`,
		`a\"\`:         `"a\\""\\"`,
		"%PATH%":       `"%%cd:~,%PATH%%cd:~,%"`,
		"p%40ss":       `"p%%cd:~,%40ss"`,
	} {
		want = `cmd.exe /d /e:on /v:off /s /c ""C:\a b\npx.cmd" ` + want + `"`
		if got, err := BatchLine(`C:\a b\npx.cmd`, []string{arg}); got != want || err != nil {
			t.Errorf("%s: got %s, %v", arg, got, err)
		}
	}
	for _, arg := range []string{"a\nb", "a\rb"} {
		if got, err := BatchLine("npx.cmd", []string{arg}); err == nil {
			t.Errorf("%q passed as %s", arg, got)
		}
	}
}
