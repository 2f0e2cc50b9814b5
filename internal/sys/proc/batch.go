package proc

import (
	"fmt"
	"regexp"
	"strings"
)

// The program behind the batch file halves the backslashes that come before a quote.
var beforeQuote = regexp.MustCompile(`(\\*)("|$)`)

// BatchLine is the cmd.exe command line that runs a batch file, such as npx.cmd. A doubled quote leaves
// cmd.exe inside the quotes. It expands % even there, so each is followed by an empty piece of %cd%,
// which parts it from any name. Nothing carries a line break.
func BatchLine(path string, args []string) (string, error) {
	var words []string
	for i, arg := range append([]string{path}, args...) {
		if strings.ContainsAny(arg, "\r\n") {
			return "", fmt.Errorf("argument %d has a line break, which a batch file cannot receive; "+
				"pass it in the environment, or run the program that the batch file starts", i)
		}
		arg = beforeQuote.ReplaceAllString(arg, "$1$1$2$2")
		words = append(words, `"`+strings.ReplaceAll(arg, "%", "%%cd:~,%")+`"`)
	}
	return `cmd.exe /d /e:on /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}
