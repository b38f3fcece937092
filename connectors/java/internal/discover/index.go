package discover

import (
	"archive/zip"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
)

// indexVersion changes with the file's format.
const indexVersion = 1

// index has the classes that a scan found, by their plugin's fingerprint. It spares
// the next start from decompressing every class again.
type index struct {
	Version int
	Plugins map[string][]Class
}

func newIndex() index { return index{indexVersion, map[string][]Class{}} }

// readIndex returns an empty index for a file that is missing, damaged or of another version.
func readIndex(path string) index {
	var stored index
	content, _ := os.ReadFile(path)
	if json.Unmarshal(content, &stored) != nil || stored.Version != indexVersion {
		return newIndex()
	}
	return stored
}

// write replaces the file whole, since other workers may be reading it. A failure
// only costs the next start a scan.
func (x index) write(path string) {
	content, _ := json.Marshal(x)
	if old, _ := os.ReadFile(path); bytes.Equal(old, content) {
		return
	}
	draft, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+"-")
	if err != nil {
		return
	}
	defer os.Remove(draft.Name())
	if _, err = draft.Write(content); draft.Close() == nil && err == nil {
		_ = os.Rename(draft.Name(), path)
	}
}

// fingerprint sums up the checksums that the jars list for their classes. Sizes and
// times would not do: images often give every file one time. It is "" unless every
// entry of classPath is a jar that can be opened.
func fingerprint(classPath []string) string {
	sum := sha256.New()
	if build, ok := debug.ReadBuildInfo(); ok { // another build may have other rules for what is a plugin
		sum.Write([]byte(build.String()))
	}
	for _, path := range classPath {
		jar, err := zip.OpenReader(path)
		if err != nil {
			return ""
		}
		listing := append([]byte(path), 0)
		for _, file := range jar.File {
			if mayBePlugin(file.Name) {
				listing = binary.BigEndian.AppendUint32(append(listing, file.Name...), file.CRC32)
			}
		}
		sum.Write(listing)
		_ = jar.Close()
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// classesIn returns a plugin's classes, from the last index if that has them, and adds them to x.
func (x index) classesIn(location string, last index) ([]Class, error) {
	classPath, unlisted := classPathOf(location)
	key := fingerprint(classPath)
	found, known := last.Plugins[key]
	var unread error
	if !known {
		found, unread = readClasses(classPath)
	}
	if key != "" && unread == nil {
		x.Plugins[key] = found
	}
	found = slices.Clone(found)
	for i := range found {
		found[i].ClassPath = classPath
	}
	return found, errors.Join(unread, unlisted)
}
