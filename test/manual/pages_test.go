package manual

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

const root = "../.."

type page struct {
	prose  string // without the fenced blocks
	blocks []block
}

type block struct{ language, text string }

// readPages returns every page, by its path from the root.
func readPages(t *testing.T) map[string]page {
	t.Helper()
	pages := map[string]page{}
	for _, pattern := range []string{"*.md", "docs/*.md", "examples/*.md", "examples/*/*.md"} {
		files, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil || len(files) == 0 {
			t.Fatalf("no page matches %s (%v)", pattern, err)
		}
		for _, file := range files {
			name := strings.TrimPrefix(filepath.ToSlash(file), root+"/")
			pages[name] = parsePage(read(t, name))
		}
	}
	return pages
}

func parsePage(text string) (p page) {
	fenced := regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	for _, found := range fenced.FindAllStringSubmatch(text, -1) {
		p.blocks = append(p.blocks, block{found[1], found[2]})
	}
	p.prose = fenced.ReplaceAllString(text, "")
	return p
}

// shellBlocks includes those that name no language but start like a command.
func (p page) shellBlocks() (scripts []string) {
	shell := regexp.MustCompile(`^(sh|bash|shell|console):|^:(\$|penstock|curl|go|make|docker|sudo) `)
	for _, b := range p.blocks {
		if shell.MatchString(b.language + ":" + b.text) {
			scripts = append(scripts, b.text)
		}
	}
	return scripts
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(root, name))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}
