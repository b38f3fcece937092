package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/penstock-connect/penstock/internal/conffile"
)

// maxFileStem leaves room for a suffix within the 255 bytes of a file's name.
const maxFileStem = 200

// exportFolder gives each connector a file. Several names can come to the same
// stem, so a connector keeps the file that it has, and never gets another's.
type exportFolder struct {
	own   map[string]string // by connector
	taken map[string]bool   // by foldedName
}

func readExportFolder(dir string) exportFolder {
	folder := exportFolder{map[string]string{}, map[string]bool{}}
	entries, _ := os.ReadDir(dir) // writing reports a folder that cannot be used
	for _, entry := range entries {
		stem, isJSON := strings.CutSuffix(entry.Name(), ".json")
		if !isJSON {
			continue
		}
		stem, _, _ = strings.Cut(stem, "~")
		if c, err := conffile.Read(filepath.Join(dir, entry.Name())); err == nil && c.Name != "" && foldedName(stem) == foldedName(stemFor(c.Name)) {
			folder.own[c.Name], folder.taken[foldedName(entry.Name())] = entry.Name(), true
		}
	}
	return folder
}

func (f exportFolder) fileFor(connector string) string {
	if name, has := f.own[connector]; has {
		return name
	}
	stem := stemFor(connector)
	name := stem + ".json"
	for n := 2; f.taken[foldedName(name)]; n++ {
		name = fmt.Sprintf("%s~%d.json", stem, n)
	}
	f.taken[foldedName(name)] = true
	return name
}

// stemFor returns a name that stays in its folder and is not hidden. The connector's
// own name is inside the file.
func stemFor(connector string) string {
	stem := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Mark, unicode.Digit) || r == '-' || r == '.' {
			return r
		}
		return '_'
	}, connector)
	stem = strings.ToValidUTF8(stem[:min(len(stem), maxFileStem)], "")
	if stem == "" || stem[0] == '.' || stem[0] == '-' || !filepath.IsLocal(stem) {
		stem = "_" + stem
	}
	return stem
}

// foldedName is the same for names that some file systems do not tell apart.
func foldedName(name string) string { return norm.NFC.String(strings.ToLower(name)) }
