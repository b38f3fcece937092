package jvm

import (
	"archive/zip"
	"errors"
	"io/fs"
	"os"
	"strings"
)

// writeUnpacked writes the classes of the host's list to a zip file without compression.
// Inflating them would be half of the work of loading them from the archive.
func writeUnpacked(path, list string) error {
	draft, err := os.OpenFile(path+".draft", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600) // a running JVM may have the old file open
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	out := zip.NewWriter(draft)
	for jar, names := range classesByJar(list) {
		if err := copyUnpacked(out, jar, names); err != nil {
			return err
		}
	}
	if err := errors.Join(out.Close(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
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
