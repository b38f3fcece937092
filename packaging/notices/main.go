// Command notices prints the licences and notices of all that the penstock binary
// includes, on the platforms named as OS/ARCH. Run it from the root of the checkout.
package main

import (
	"bytes"
	"fmt"
	"log"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// component is a module, or Go itself, with the folders that may hold its notices.
type component struct {
	root    string
	folders map[string]bool
}

func main() {
	log.SetFlags(0)
	components := map[string]component{}
	for _, platform := range os.Args[1:] {
		if err := addLinked(components, platform); err != nil {
			log.Fatal(err)
		}
	}
	if len(components) == 0 {
		log.Fatal("usage: notices OS/ARCH...")
	}
	text := bytes.NewBufferString("Penstock includes the software below, under these terms.\n")
	for _, name := range slices.Sorted(maps.Keys(components)) {
		if err := components[name].print(text, name); err != nil {
			log.Fatal(err)
		}
	}
	if _, err := text.WriteTo(os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func addLinked(components map[string]component, platform string) error {
	const format = `{{if .Standard}}Go{{"\t"}}{{.Root}}{{"\t"}}{{.Dir}}` +
		`{{else if not .Module.Main}}{{.Module.Path}} {{.Module.Version}}{{"\t"}}{{.Module.Dir}}{{"\t"}}{{.Dir}}{{end}}`
	system, arch, _ := strings.Cut(platform, "/")
	list := exec.Command("go", "list", "-deps", "-tags", "grpcnotrace", "-f", format, "./cmd/penstock")
	list.Env, list.Stderr = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+system, "GOARCH="+arch), os.Stderr
	listing, err := list.Output()
	if err != nil {
		return fmt.Errorf("listing the packages for %s: %w", platform, err)
	}
	for line := range strings.Lines(string(listing)) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		name, root, folder := fields[0], fields[1], fields[2]
		if components[name].folders == nil {
			components[name] = component{root: root, folders: map[string]bool{root: true}}
		}
		// Code that a module took from elsewhere has its licence in a folder above it.
		for ; len(folder) > len(root); folder = filepath.Dir(folder) {
			components[name].folders[folder] = true
		}
	}
	return nil
}

func (c component) print(text *bytes.Buffer, name string) error {
	before := text.Len()
	for _, folder := range slices.Sorted(maps.Keys(c.folders)) {
		entries, err := os.ReadDir(folder)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			if entry.IsDir() || !isNotice(entry.Name()) {
				continue
			}
			path := filepath.Join(folder, entry.Name())
			content, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			fmt.Fprintf(text, "\n==== %s: %s\n\n%s", name, path[len(c.root)+1:], content)
		}
	}
	if text.Len() == before {
		return fmt.Errorf("%s has no licence file in %s, so it cannot be shipped", name, c.root)
	}
	return nil
}

func isNotice(file string) bool {
	return filepath.Ext(file) != ".go" && slices.ContainsFunc([]string{"LICENSE", "LICENCE", "COPYING", "NOTICE", "PATENTS"},
		func(start string) bool { return strings.HasPrefix(strings.ToUpper(file), start) })
}
