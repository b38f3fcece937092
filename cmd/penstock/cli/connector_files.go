package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/internal/conffile"
)

// maxFolderDepth ends a loop of symbolic links.
const maxFolderDepth = 16

func hasConfigExtension(path string) bool {
	return slices.Contains([]string{".json", ".properties", ".yaml", ".yml"}, strings.ToLower(filepath.Ext(path)))
}

// readConnectorFiles reads files and folders, with an entry for each connector.
// A path that yields none is a problem. Within folders, the file except is left out.
func readConnectorFiles(paths []string, except string) (files []*checkedFile) {
	var seen []os.FileInfo
	excepted, _ := os.Stat(except)
	for _, root := range paths {
		found, err := configFilesIn(root, 0)
		isEmpty := true
		for _, path := range found {
			info, statErr := os.Stat(path)
			if statErr == nil && path != root && os.SameFile(info, excepted) {
				continue
			}
			if statErr == nil && slices.ContainsFunc(seen, func(other os.FileInfo) bool { return os.SameFile(info, other) }) {
				isEmpty = false
				continue
			}
			entries := readConnectorFile(path)
			files, isEmpty = append(files, entries...), isEmpty && len(entries) == 0
			if len(entries) > 0 {
				seen = append(seen, info)
			}
		}
		if err == nil && isEmpty {
			err = errors.New("it holds no connector: give .json, .properties, .yaml or .yml files, or a folder of them")
		}
		if err != nil {
			files = append(files, newCheckedFile(root, nil, err))
		}
	}
	return files
}

// configFilesIn lists a folder and those in it, but for what is left out. Any other
// path is returned as it is, and fails when it is read.
func configFilesIn(path string, depth int) (found []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		if depth == 0 || err != nil || hasConfigExtension(path) { // a broken link may have led to a folder
			found = []string{path}
		}
		return found, nil
	}
	if depth == maxFolderDepth {
		return nil, fmt.Errorf("%s is more than %d folders deep: remove any link that leads in a circle", path, maxFolderDepth)
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if !isLeftOut(entry.Name()) {
			within, err := configFilesIn(filepath.Join(path, entry.Name()), depth+1)
			if err != nil {
				return nil, err
			}
			found = append(found, within...)
		}
	}
	return found, err
}

// isLeftOut knows Kustomize's file by its name, since it needs no apiVersion or kind.
func isLeftOut(name string) bool {
	return strings.HasPrefix(name, ".") || name == "kustomization.yaml" || name == "kustomization.yml"
}

func readConnectorFile(path string) (files []*checkedFile) {
	connectors, err := conffile.ReadAll(path)
	if err != nil {
		return []*checkedFile{newCheckedFile(path, nil, err)}
	}
	for _, c := range connectors {
		f := newCheckedFile(path, c.Warnings, nil)
		if f.connector = c; len(connectors) > 1 {
			f.Path = fmt.Sprintf("%s (%s)", path, c.Name)
		}
		files = append(files, f)
	}
	return files
}

// nameConnectors gives flat settings with no name their file's, and refuses a name
// that is used twice. It returns the files that could be read.
func nameConnectors(files []*checkedFile) (read []*checkedFile) {
	namedIn := map[string]string{}
	for _, f := range files {
		if len(f.Problems) > 0 {
			continue
		}
		if _, named := f.connector.Values["name"]; !named && f.connector.Name == "" && hasConfigExtension(f.Path) {
			f.connector.Name = strings.TrimSuffix(filepath.Base(f.Path), filepath.Ext(f.Path))
		}
		name := f.connector.Name
		if other, taken := namedIn[name]; taken && name != "" {
			f.Problems = append(f.Problems, problem{"name", fmt.Sprintf("the name %q is also used in %s: rename one", name, other)})
		}
		namedIn[name] = f.Path
		f.connector.Values["name"] = name
		read = append(read, f)
	}
	return read
}
