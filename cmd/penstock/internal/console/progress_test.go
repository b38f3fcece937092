package console

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAProgressBarRedrawsOneLine(t *testing.T) {
	var out strings.Builder
	bar := ProgressBar{terminal: &out}
	bar.Show("wait\x1b", 0, 0)
	bar.Show("copy", 1, 2)
	bar.Show("copy", 3, 2)
	bar.Clear()
	want := strings.Join([]string{"", "wait?", "copy [===============               ]  50%", "copy [==============================] 100%", ""}, eraseLine)
	if out.String() != want {
		t.Errorf("got %q, want %q", out.String(), want)
	}
}

func TestAProgressBarStaysOutOfFiles(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	bar := NewProgressBar(file)
	bar.Show("copy", 1, 2)
	bar.Clear()
	if written, err := os.ReadFile(file.Name()); err != nil || len(written) > 0 {
		t.Errorf("the file holds %q, %v", written, err)
	}
}
