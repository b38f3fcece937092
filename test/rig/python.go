package rig

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// Python is a directory of installed Python packages.
type Python string

// Pip installs packages ("name==version") and all they need. It runs pip only the first time.
func Pip(packages ...string) (Python, error) {
	version, err := Output(exec.Command("python3", "--version"))
	if err != nil {
		return "", err
	}
	dir, err := cachePath("python", string(version), strings.Join(packages, " "))
	if err != nil {
		return "", err
	}
	err = fill(dir, func(draft string) error {
		_, err := Output(exec.Command("python3", slices.Concat([]string{"-m", "pip", "install", "--quiet", "--no-compile", "--target", draft}, packages)...))
		return err
	})
	if err != nil {
		return "", fmt.Errorf("install %v: %w", packages, err)
	}
	return Python(dir), nil
}

// Command returns a python3 that finds the packages, runs assertions and reaches loopback with no proxy.
func (p Python) Command(args ...string) *exec.Cmd {
	cmd := exec.Command("python3", args...)
	cmd.Env = append(os.Environ(), "PYTHONPATH="+string(p), "PYTHONOPTIMIZE=", "no_proxy=127.0.0.1")
	return cmd
}
