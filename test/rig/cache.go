package rig

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
)

// cachePath names an entry of the cache after everything it depends on.
func cachePath(kind string, inputs ...string) (string, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root = filepath.Join(root, "penstock-rig")
	sum := sha256.Sum256([]byte(strings.Join(inputs, "\x00")))
	return filepath.Join(root, kind+"-"+hex.EncodeToString(sum[:8])), os.MkdirAll(root, 0o755)
}

// locked runs f while no other goroutine or program holds the lock for path.
func locked(path string, f func() error) error {
	lock, err := os.OpenFile(path+".lock", os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", path, err)
	}
	return f()
}

// fill makes the cache entry at path unless it exists. The entry appears whole
// or not at all: create writes to a draft path.
func fill(path string, create func(draft string) error) error {
	return locked(path, func() error {
		if exists(path) {
			return nil
		}
		draft := path + ".draft"
		if err := os.RemoveAll(draft); err != nil {
			return err
		}
		if err := create(draft); err != nil {
			return err
		}
		return os.Rename(draft, path)
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// binaries maps a tree and a main package to the function that builds it once.
var binaries sync.Map

// Build compiles a main package of this module, once per program, and returns
// the binary's path. The package is an import path, or a path from the module's
// root such as "./cmd/penstock".
func Build(mainPackage string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	return buildOnce(root, mainPackage)
}

func buildOnce(root, mainPackage string) (string, error) {
	once, _ := binaries.LoadOrStore([2]string{root, mainPackage}, sync.OnceValues(func() (string, error) { return build(root, mainPackage) }))
	return once.(func() (string, error))()
}

func build(root, mainPackage string) (string, error) {
	binary, err := cachePath(filepath.Base(mainPackage), root, mainPackage)
	if err != nil {
		return "", err
	}
	return binary, locked(binary, func() error {
		// Go skips linking when its output is up to date, but does not replace it
		// atomically, and another program may be about to run the binary.
		built, draft := binary+".built", binary+"."+Name("draft")
		if _, err := Output(exec.Command("go", "build", "-C", root, "-o", built, mainPackage)); err != nil {
			return err
		}
		if err := os.Link(built, draft); err != nil {
			return err
		}
		defer os.Remove(draft) // renaming onto the same file leaves both names
		return os.Rename(draft, binary)
	})
}

// PenstockBinary returns PENSTOCK_RIG_BINARY, or else builds ./cmd/penstock.
func PenstockBinary() (string, error) {
	if binary := os.Getenv("PENSTOCK_RIG_BINARY"); binary != "" {
		return binary, nil
	}
	return Build("./cmd/penstock")
}

// ModuleRoot returns the nearest directory, from the working one up, that holds
// a go.mod.
func ModuleRoot() (string, error) {
	start, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if exists(filepath.Join(dir, "go.mod")) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("no go.mod in or above %s: run from inside the checkout", start)
}
