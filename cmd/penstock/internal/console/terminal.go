package console

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
)

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	if !ok {
		return false
	}
	info, err := file.Stat()
	null, _ := os.Stat(os.DevNull)
	return err == nil && info.Mode()&os.ModeCharDevice != 0 && !os.SameFile(info, null)
}

// ClearScreen does nothing unless w is a terminal.
func ClearScreen(w io.Writer) {
	if isTerminal(w) && os.Getenv("TERM") != "dumb" {
		fmt.Fprint(w, "\x1b[H\x1b[2J")
	}
}

// Confirm asks a question, and reports whether the answer was yes. Unless in is a
// terminal, it is no.
func Confirm(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	if !isTerminal(in) {
		return false
	}
	fmt.Fprint(out, question+" [y/N] ")
	answers := make(chan string, 1)
	go func() { // if ctx ends first, the process does too
		line, _ := bufio.NewReader(in).ReadString('\n')
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
