package packages

import (
	"strings"
	"testing"
)

func TestUnpinned(t *testing.T) {
	for want, commands := range map[bool][]string{
		true: {
			"npx|-y|a", "npx|@s/a", "npx|a@latest", "npx|a@^1.2.3", "npx|a@1", "npx|a|b@1.2.3", "npx|-p|a|b@1.2.3", `C:\n\NPX.cmd|a`, "cmd|/c|npx|a", "sh|-c|X=1 npx a",
			"npx -y a", "pnpm|dlx|a", "uvx|a", "uvx|a>=1", "uvx|a==1.*", "uvx|--with|b==1|a", "uvx|--from|git+https://h/a@main|a", "uv|tool|run|a",
		},
		false: {
			"npx|-y|@s/a@1.2.3|b", "npx|a@1.2.3-rc.1", "npx|--registry|https://h|a@1.2.3", "npx|--package=a@1.2.3|b", "npx|./a", "npx|--no-install|a", "npx|\x00", "npx",
			"uvx|a==1.2", "uvx|a@1.2", "uvx|-p|3.12|a[x]==1", "uvx|--from|a==1|b", "uvx|--from|git+https://h/a@" + strings.Repeat("a", 40) + "|a", "node|a", "uv|run|a",
		},
	} {
		for _, command := range commands {
			if Unpinned(strings.Split(command, "|")) != want {
				t.Errorf("%q: want %v", command, want)
			}
		}
	}
}
