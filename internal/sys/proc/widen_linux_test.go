package proc

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"
)

func TestOnlyALongMessageWidensAPipe(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()
	sizeAfter := func(message int) int {
		FitPipe(writer, make([]byte, message))
		size, _ := unix.FcntlInt(reader.Fd(), unix.F_GETPIPE_SZ, 0)
		return size
	}
	if usual, short, long := sizeAfter(0), sizeAfter(longMessage), sizeAfter(longMessage+1); short != usual || long != 1<<20 {
		t.Errorf("a pipe of %d bytes held %d, then %d", usual, short, long)
	}
}
