package provider

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/internal/java"
)

const (
	classPackage = "org.apache.kafka.common.config.provider."
	maxFileBytes = 4 << 20
)

var errUnknownClass = errors.New("there is no config provider")

// fileCache holds the properties files read for one config, so that all its
// keys come from one version of a file.
type fileCache map[string]map[string]string

func newLookup(class, prefix string, worker map[string]string) (lookup, error) {
	pathsKey, patternKey := prefix+"param.allowed.paths", prefix+"param.allowlist.pattern"
	switch strings.TrimPrefix(class, classPackage) {
	case "FileConfigProvider":
		allowed, err := newAllowedPaths(pathsKey, worker[pathsKey])
		return allowed.property, err
	case "DirectoryConfigProvider":
		allowed, err := newAllowedPaths(pathsKey, worker[pathsKey])
		return allowed.wholeFile, err
	case "EnvVarConfigProvider":
		expr, limited := worker[patternKey]
		if !limited {
			expr = ".*"
		}
		return newEnvLookup(patternKey, strings.TrimSpace(expr))
	}
	return nil, fmt.Errorf("%sclass: %w %.200q: use %sFileConfigProvider, "+
		"DirectoryConfigProvider or EnvVarConfigProvider, or add its plugin to plugin.path", prefix, errUnknownClass, class, classPackage)
}

// allowedPaths are the roots that a provider may read under; none means all.
type allowedPaths struct {
	setting string
	roots   []string
}

func newAllowedPaths(setting, list string) (allowedPaths, error) {
	allowed := allowedPaths{setting: setting}
	for _, root := range connect.SplitList(list) {
		if !filepath.IsAbs(root) {
			return allowed, fmt.Errorf("%s: %q is not an absolute path", setting, root)
		}
		if _, err := os.Stat(root); err != nil {
			return allowed, fmt.Errorf("%s: list only paths that exist: %w", setting, err)
		}
		allowed.roots = append(allowed.roots, filepath.Clean(root))
	}
	return allowed, nil
}

// admit returns the path to open. It is the cleaned one that was checked: as
// typed, ".." after a symbolic link could lead elsewhere.
func (a allowedPaths) admit(path string) (string, error) {
	if path == "" {
		return "", absentError("it needs a path, as in ${provider:path:key}")
	}
	if a.roots == nil {
		return path, nil
	}
	path = filepath.Clean(path)
	if !slices.ContainsFunc(a.roots, func(root string) bool {
		below, err := filepath.Rel(root, path)
		return err == nil && filepath.IsLocal(below)
	}) {
		return "", absentError("the path is outside " + a.setting)
	}
	return path, nil
}

func (a allowedPaths) property(path, key string, read fileCache) (string, error) {
	path, err := a.admit(path)
	if err != nil {
		return "", err
	}
	if read[path] == nil {
		if err := checkFile(path); err != nil {
			return "", err
		}
		if read[path], err = conffile.ReadProperties(path); err != nil {
			// The parser's message may quote the file, which holds secrets.
			if denied, ok := errors.AsType[*fs.PathError](err); ok {
				return "", denied
			}
			return "", fmt.Errorf("%s is not a valid properties file", path)
		}
	}
	value, ok := read[path][key]
	if !ok {
		return "", absentError("the file has no such key")
	}
	return value, nil
}

var errNotRegular = errors.New("is not a regular file")

func (a allowedPaths) wholeFile(dir, name string, _ fileCache) (string, error) {
	dir, err := a.admit(dir)
	if err != nil {
		return "", err
	}
	const missing = absentError("the directory has no such file")
	if name != filepath.Base(name) {
		return "", missing
	}
	path := filepath.Join(dir, name)
	if err := checkFile(path); errors.Is(err, fs.ErrNotExist) || errors.Is(err, errNotRegular) {
		return "", missing
	} else if err != nil {
		return "", err
	}
	content, err := os.ReadFile(path)
	return string(content), err
}

// checkFile keeps a pipe, a device or a huge file from stalling the worker.
func checkFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s %w", path, errNotRegular)
	case info.Size() > maxFileBytes:
		return fmt.Errorf("%s is larger than the limit of %d bytes", path, maxFileBytes)
	}
	return nil
}

func newEnvLookup(setting, expr string) (lookup, error) {
	allowed, err := java.CompilePattern(expr)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", setting, err)
	}
	return func(path, name string, _ fileCache) (string, error) {
		if path != "" {
			return "", errors.New("an environment variable has no path: write ${provider:NAME}")
		}
		if ok, err := allowed.Matches(name); err != nil {
			return "", err
		} else if !ok {
			return "", absentError("the variable does not match " + setting)
		}
		value, ok := os.LookupEnv(name)
		if !ok {
			return "", absentError("the variable is not set")
		}
		return value, nil
	}, nil
}
