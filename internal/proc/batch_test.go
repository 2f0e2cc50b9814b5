package proc

import "testing"

func TestBatchLine(t *testing.T) {
	const want = `cmd.exe /d /v:off /s /c ""C:\a b\npx.cmd" "a & b|^!" "" "C:\dir\\""`
	if got, err := BatchLine(`C:\a b\npx.cmd`, []string{"a & b|^!", "", `C:\dir\`}); got != want || err != nil {
		t.Errorf("%s, %v", got, err)
	}
	for _, arg := range []string{`a"b`, "%PATH%", "a\nb", "a\rb"} {
		if got, err := BatchLine("npx.cmd", []string{arg}); err == nil {
			t.Errorf("%q passed as %s", arg, got)
		}
	}
}
