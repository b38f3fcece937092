package console

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
)

// The line fits in 80 columns: one that wrapped could not be redrawn.
const (
	barWidth  = 30
	stepWidth = 40
	eraseLine = "\r\x1b[K"
)

// ProgressBar draws one line over and over, on a terminal only.
type ProgressBar struct {
	terminal io.Writer // nil if there is none
	drawn    bool
}

// NewProgressBar returns a bar that shows nothing unless w is a terminal.
func NewProgressBar(w io.Writer) *ProgressBar {
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" {
		if info, err := file.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
			return &ProgressBar{terminal: w}
		}
	}
	return new(ProgressBar)
}

// Show replaces the line. With a total of 0 it shows the step alone.
func (b *ProgressBar) Show(step string, done, total int64) {
	if b.terminal == nil {
		return
	}
	step = strings.Map(func(r rune) rune {
		if !unicode.IsGraphic(r) {
			return '?'
		}
		return r
	}, step)
	line := fmt.Sprintf("%.*s", stepWidth, step)
	if total > 0 {
		share := min(max(float64(done)/float64(total), 0), 1)
		line += fmt.Sprintf(" [%-*s] %3d%%", barWidth, strings.Repeat("=", int(share*barWidth)), int(share*100))
	}
	fmt.Fprint(b.terminal, eraseLine+line)
	b.drawn = true
}

// Clear removes the line.
func (b *ProgressBar) Clear() {
	if b.drawn {
		fmt.Fprint(b.terminal, eraseLine)
		b.drawn = false
	}
}
