// Package discover finds the plugins under plugin.path without a JVM. It reads the
// classes' headers, since many published jars have no service manifest.
package discover

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
)

// Kind is a set of the interfaces that a class implements.
type Kind uint8

// The kinds of plugin.
const (
	Source Kind = 1 << iota
	Sink
	Transform
	Predicate
	Converter
	HeaderConverter
	ConfigProvider
)

// Class is a plugin.
type Class struct {
	Name string
	Kind Kind
	// Version is the one in its jar's name, or "undefined".
	Version string
	// ClassPath is that of its class loader.
	ClassPath []string `json:"-"`
}

// maxFolders bounds the search of one plugin, and so ends a loop of links.
const maxFolders = 10_000

// Scan returns the plugins by class, and what could not be read. As in Java, each child
// of a folder is a plugin. Of two with one class, that with the later version counts.
// What it finds is kept for the next scan in indexFile, unless that is "".
func Scan(pluginPath []string, indexFile string) (map[string]Class, []error) {
	var faults []error
	classes, last, next := map[string]Class{}, readIndex(indexFile), newIndex()
	for _, entry := range pluginPath {
		locations, err := locationsIn(entry)
		faults = append(faults, err)
		for _, location := range locations {
			found, err := next.classesIn(location, last)
			faults = append(faults, err)
			for _, class := range found {
				if other, twice := classes[class.Name]; !twice || compareVersions(class.Version, other.Version) > 0 {
					classes[class.Name] = class
				}
			}
		}
	}
	if indexFile != "" && len(next.Plugins) > 0 {
		next.write(indexFile)
	}
	return classes, slices.DeleteFunc(faults, func(err error) bool { return err == nil })
}

func isArchive(path string) bool {
	extension := strings.ToLower(filepath.Ext(path))
	return extension == ".jar" || extension == ".zip"
}

func isFolder(path string) bool {
	info, err := os.Stat(path) // follows links, which images are full of
	return err == nil && info.IsDir()
}

func locationsIn(entry string) (locations []string, err error) {
	if entry == "" {
		return nil, nil
	}
	if entry, err = filepath.Abs(entry); err != nil {
		return nil, err
	}
	if isArchive(entry) && !isFolder(entry) {
		return []string{entry}, nil
	}
	children, err := os.ReadDir(entry)
	for _, child := range children {
		if path := filepath.Join(entry, child.Name()); isArchive(path) || isFolder(path) {
			locations = append(locations, path)
		}
	}
	return locations, err
}

// classPathOf returns a plugin's archives, or else the folder itself.
func classPathOf(location string) (archives []string, err error) {
	if !isFolder(location) {
		return []string{location}, nil
	}
	seen := map[string]bool{}
	for folders := []string{location}; len(folders) > 0 && len(seen) < maxFolders; folders = folders[1:] {
		resolved, _ := filepath.EvalSymlinks(folders[0]) // reading it reports the fault
		if seen[resolved] {
			continue
		}
		seen[resolved] = true
		children, fault := os.ReadDir(folders[0])
		err = cmp.Or(err, fault)
		for _, child := range children {
			switch path := filepath.Join(folders[0], child.Name()); {
			case child.IsDir() || child.Type()&fs.ModeSymlink != 0 && isFolder(path):
				folders = append(folders, path)
			case isArchive(path):
				archives = append(archives, path)
			}
		}
	}
	if archives == nil {
		return []string{location}, err
	}
	slices.Sort(archives)
	return archives, err
}

// readClasses returns the plugins in one class path, by name.
func readClasses(classPath []string) ([]Class, error) {
	headers, faults := make([][]header, len(classPath)), make([]error, len(classPath))
	var readers errgroup.Group
	readers.SetLimit(runtime.GOMAXPROCS(0))
	for i, path := range classPath {
		readers.Go(func() error {
			if headers[i], faults[i] = readHeaders(path); faults[i] != nil {
				faults[i] = fmt.Errorf("%s: %w", path, faults[i])
			}
			return nil
		})
	}
	_ = readers.Wait() // the errors are in faults

	tree := hierarchy{supertypes: map[string][]string{}, kinds: map[string]Kind{}}
	for _, inJar := range slices.Backward(headers) { // the first jar wins, as in a class loader
		for _, h := range inJar {
			tree.supertypes[h.name] = h.supertypes
		}
	}
	found := map[string]Class{}
	for i, inJar := range slices.Backward(headers) {
		for _, h := range inJar {
			if kind := tree.kindOf(h.name); kind != 0 && h.concrete {
				found[h.name] = Class{Name: strings.ReplaceAll(h.name, "/", "."), Kind: kind, Version: versionOf(classPath[i])}
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), func(a, b Class) int { return strings.Compare(a.Name, b.Name) }), errors.Join(faults...)
}

func versionOf(jar string) string {
	name := strings.TrimSuffix(filepath.Base(jar), ".jar")
	for i := range len(name) - 1 {
		if name[i] == '-' && '0' <= name[i+1] && name[i+1] <= '9' {
			return name[i+1:]
		}
	}
	return "undefined"
}

func compareVersions(a, b string) int {
	parts := func(version string) []string {
		return strings.FieldsFunc(version, func(r rune) bool { return r == '.' || r == '-' })
	}
	return slices.CompareFunc(parts(a), parts(b), func(a, b string) int {
		m, _ := strconv.Atoi(a) // a word counts as 0
		n, _ := strconv.Atoi(b)
		return cmp.Or(cmp.Compare(m, n), strings.Compare(a, b))
	})
}
