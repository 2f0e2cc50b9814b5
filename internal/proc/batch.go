package proc

import (
	"fmt"
	"strings"
)

// BatchLine is the cmd.exe command line that runs a batch file, such as npx.cmd. Inside quotes
// cmd.exe still expands % and ends the text at a quote or line break, so those are refused.
func BatchLine(path string, args []string) (string, error) {
	var words []string
	for i, arg := range append([]string{path}, args...) {
		if strings.ContainsAny(arg, "\"%\r\n") {
			return "", fmt.Errorf("argument %d has a quote, %% or line break, which a batch file cannot receive safely; "+
				"pass it in the environment, or run the program that the batch file starts", i)
		}
		// Doubled, final backslashes do not escape the closing quote.
		trailing := arg[len(strings.TrimRight(arg, `\`)):]
		words = append(words, `"`+arg+trailing+`"`)
	}
	return `cmd.exe /d /v:off /s /c "` + strings.Join(words, " ") + `"`, nil
}
