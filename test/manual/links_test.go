package manual

import (
	"fmt"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestLinksAndAnchorsResolve(t *testing.T) {
	for _, broken := range brokenLinks(readPages(t)) {
		t.Error(broken)
	}
}

func TestBrokenLinksAreFound(t *testing.T) {
	pages := map[string]page{"docs/a.md": parsePage("# It's `a`\n## B\n## B\n```sh\n# c\n```\n" +
		"[1](#its-a) [2](a.md#b-1) [3](../go.mod) `[4](code)` [5](#c) [6](gone.md) [two\nlines](a.md#b-2)")}
	want := []string{"docs/a.md: no heading for #c", "docs/a.md: no file for gone.md", "docs/a.md: no heading for a.md#b-2"}
	if got := brokenLinks(pages); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheReadmeListsEveryPage(t *testing.T) {
	pages := readPages(t)
	listed := pages["README.md"].links()
	for name := range pages {
		if name != "README.md" && !slices.Contains(listed, name) {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}

func brokenLinks(pages map[string]page) (broken []string) {
	anchors := map[string]map[string]bool{}
	for name, p := range pages {
		anchors[name] = p.anchors()
	}
	for name, p := range pages {
		for _, link := range p.links() {
			file, anchor, _ := strings.Cut(link, "#")
			target := name
			if file != "" {
				target = path.Join(path.Dir(name), file)
			}
			if _, err := os.Stat(path.Join(root, target)); err != nil && anchors[target] == nil {
				broken = append(broken, name+": no file for "+link)
			} else if anchor != "" && !anchors[target][anchor] {
				broken = append(broken, name+": no heading for "+link)
			}
		}
	}
	return broken
}

// links leaves out those to other sites.
func (p page) links() (links []string) {
	prose := regexp.MustCompile("`[^`\n]*`").ReplaceAllString(p.prose, "")
	for _, found := range regexp.MustCompile(`\]\(([^)\s]+)\)`).FindAllStringSubmatch(prose, -1) {
		if !strings.Contains(found[1], "://") {
			links = append(links, found[1])
		}
	}
	return links
}

// anchors names the headings as GitHub does.
func (p page) anchors() map[string]bool {
	anchors := map[string]bool{}
	punctuation := regexp.MustCompile(`[^\pL\pN_ -]`)
	for _, found := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(p.prose, -1) {
		base := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-")
		anchor := base
		for n := 1; anchors[anchor]; n++ {
			anchor = fmt.Sprintf("%s-%d", base, n)
		}
		anchors[anchor] = true
	}
	return anchors
}
