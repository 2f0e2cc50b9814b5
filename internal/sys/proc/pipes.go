package proc

import "os"

// longMessage fills a pipe of the usual size several times.
const longMessage = 256 << 10

// FitPipe lets a pipe that has met a long message hold the next one, which spares its two ends many turns. It is
// not done for every pipe, since those of a user share a budget. A file that is no pipe stays as it is.
func FitPipe(pipe *os.File, message []byte) {
	if len(message) > longMessage {
		widen(pipe)
	}
}
