package rig

import (
	"fmt"
	"os"
	"os/exec"
)

// Releases lists the released commits, oldest first. Programs written against
// any of them must keep working, and what they stored must still open.
var Releases = []string{
	"0019c6266c7f0c7a502a1b1fa5f1880e2b7ff91c",
}

// CommitSource returns a directory that holds the tree of a commit, taken from
// this checkout's history.
func CommitSource(commit string) (string, error) {
	root, err := ModuleRoot()
	if err != nil {
		return "", err
	}
	tree, err := Output(exec.Command("git", "-C", root, "rev-parse", "--verify", "--end-of-options", commit+"^{tree}"))
	if err != nil {
		return "", fmt.Errorf("commit %s is not in this checkout's history; in a shallow clone, run `git fetch --unshallow`: %w", commit, err)
	}
	dir, err := cachePath("source", string(tree))
	if err != nil {
		return "", err
	}
	return dir, fill(dir, func(draft string) error {
		archive := draft + ".tar"
		defer os.Remove(archive)
		if err := os.Mkdir(draft, 0o755); err != nil {
			return err
		}
		if _, err := Output(exec.Command("git", "-C", root, "archive", "--output", archive, commit)); err != nil {
			return err
		}
		_, err := Output(exec.Command("tar", "-xf", archive, "-C", draft))
		return err
	})
}

// BuildCommit is [Build] for a main package as it was at a commit. With
// -trimpath in GOFLAGS, as the Makefile sets it, only what differs from today's
// tree is compiled.
func BuildCommit(commit, mainPackage string) (string, error) {
	root, err := CommitSource(commit)
	if err != nil {
		return "", err
	}
	return buildOnce(root, mainPackage)
}
