package jvm

import (
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"strings"
)

// writeUnpacked writes the classes of the host's list to a zip file without compression.
// Inflating them would be half of the work of loading them from the archive.
func writeUnpacked(path, list string) error {
	var content bytes.Buffer
	out := zip.NewWriter(&content)
	for jar, names := range classesByJar(list) {
		if err := copyUnpacked(out, jar, names); err != nil {
			return err
		}
	}
	if err := out.Close(); err != nil {
		return err
	}
	// A running JVM may have the old file open.
	if err := os.WriteFile(path+".draft", content.Bytes(), 0o600); err != nil {
		return err
	}
	return os.Rename(path+".draft", path)
}

func classesByJar(list string) map[string][]string {
	names := map[string][]string{}
	for line := range strings.SplitSeq(list, "\n") {
		if _, jar, isPlugins := strings.Cut(line, " source: "); isPlugins {
			name, _, _ := strings.Cut(line, " ")
			names[jar] = append(names[jar], name+".class")
		}
	}
	return names
}

// copyUnpacked leaves out what it cannot read. The host then looks in the jar itself.
func copyUnpacked(out *zip.Writer, jar string, names []string) error {
	in, unreadable := zip.OpenReader(jar)
	if unreadable != nil {
		return nil //nolint:nilerr // the copies are optional
	}
	defer in.Close()
	for _, name := range names {
		class, err := fs.ReadFile(in, name)
		if err != nil {
			continue
		}
		file, err := out.CreateHeader(&zip.FileHeader{Name: name, Method: zip.Store})
		if err == nil {
			_, err = file.Write(class)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
