package jvm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// archiveVersion changes when an earlier archive's folder must not be used.
	archiveVersion = 2
	archivePrefix  = "java-classes-"
	archiveName    = "classes.jsa"
	// checksumName has the archive's CRC-32. The JVM would run a damaged class, and its
	// own check is slow.
	checksumName = "checksum"
	// pluginsName lists the plugins' classes, which the host loads ahead of their use.
	pluginsName = "plugin-classes"
	// unpackedName holds those classes, uncompressed. The host knows it by this ending.
	unpackedName = pluginsName + ".zip"
	// countName is the file that says how many of the plugins' classes were last tried.
	countName = "count"
	// dueName is an empty file, which says that a JVM has loaded many more than that.
	dueName      = "due"
	keptArchives = 4
	dumpTimeout  = 5 * time.Minute
)

// archive is a folder in the user's cache, with the classes that an earlier JVM loaded,
// already parsed and verified (class-data sharing). The JVM checks each against its jar.
type archive struct {
	folder  string
	runtime Runtime
}

// findArchive returns nil if none can be kept. The archive need not have been made yet.
func findArchive(r Runtime) (*archive, error) {
	options := slices.Concat(r.Flags, []string{os.Getenv("JAVA_TOOL_OPTIONS"), os.Getenv("JDK_JAVA_OPTIONS")})
	if containsAny(strings.Join(options, " "), "-Xshare", "SharedArchiveFile", "ArchiveClassesAtExit", "DumpLoadedClassList", "-XX:AOT") {
		return nil, errors.New("the JVM's options set up class-data sharing")
	}
	root, err := CacheFolder()
	if err != nil {
		return nil, err
	}
	java, err := filepath.EvalSymlinks(r.Java)
	if err != nil {
		return nil, err
	}
	key := sha256.New()
	fmt.Fprintln(key, archiveVersion, root, layoutFlags(r.Flags), hostJar)
	for _, path := range slices.Concat([]string{java, filepath.Join(java, "../../lib/modules")}, r.Libraries, r.PluginJars) {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(key, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return &archive{filepath.Join(root, fmt.Sprintf("%s%.12x", archivePrefix, key.Sum(nil))), r}, nil
}

// CacheFolder returns Penstock's folder in the user's cache, which it creates. The JVM
// runs what is there, so it fails if anybody else can write to it.
func CacheFolder() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	root := filepath.Join(cache, "penstock")
	return root, makePrivateFolder(root)
}

func containsAny(text string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(text, part) })
}

// layoutFlags returns those that an archive must be made with. Others may start an agent.
func layoutFlags(flags []string) []string {
	return slices.DeleteFunc(slices.Clone(flags), func(flag string) bool {
		isCollector := strings.HasPrefix(flag, "-XX:+Use") && strings.HasSuffix(flag, "GC")
		return !strings.HasPrefix(flag, "-X") ||
			!isCollector && !containsAny(flag, "-Xmx", "MaxRAM", "MaxHeapSize", "UseCompressed", "ObjectAlignment", "Compact")
	})
}

func (a *archive) path(name string) string { return filepath.Join(a.folder, name) }

// hasJar reports whether the host's jar is there. An archive is tied to the jar's path.
func (a *archive) hasJar() bool {
	jar, _ := os.ReadFile(a.path(jarName))
	return string(jar) == hostJar
}

// use reports whether there is a sound archive, and marks it as recently used. One that
// has changed since it was made gives an error, and is then due.
func (a *archive) use() (bool, error) {
	want, unmade := os.ReadFile(a.path(checksumName))
	if unmade != nil || !a.hasJar() {
		return false, nil //nolint:nilerr // having none is no fault
	}
	got, err := checksum(a.path(archiveName))
	if err == nil && got != string(want) {
		err = errors.New("its checksum is wrong")
	}
	if err != nil {
		os.Remove(a.path(checksumName))
		os.Remove(a.path(countName))
		return false, err
	}
	_ = os.Chtimes(a.folder, time.Time{}, time.Now()) // the cache may be read-only
	return true, nil
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	sum := crc32.NewIEEE()
	_, err = io.Copy(sum, file)
	return fmt.Sprintf("%08x", sum.Sum32()), err
}

// lacks reports whether a JVM with so many plugin classes has outgrown the last attempt.
func (a *archive) lacks(classes int) bool {
	text, _ := os.ReadFile(a.path(countName))
	tried, err := strconv.Atoi(string(text))
	return err != nil || classes > tried+tried/4 || !a.hasJar()
}

// isDue reports whether the next JVM should list its classes, to make the archive again.
func (a *archive) isDue() bool {
	_, err := os.Stat(a.path(dueName))
	return err == nil || a.lacks(0)
}

// markIfOutgrown makes the archive due if it lacks too many of the host's list of classes.
func (a *archive) markIfOutgrown(plugins string) {
	if a.lacks(strings.Count(plugins, "\n")) {
		_ = os.WriteFile(a.path(dueName), nil, 0o600) // the cache may be read-only
	}
}

// update makes the archive from a JVM's list of its classes and the host's list of the
// plugins', unless it is good enough or another worker is making it.
func (a *archive) update(ctx context.Context, loaded []byte, plugins string) (made bool, err error) {
	classes := strings.Count(plugins, "\n")
	if !a.lacks(classes) {
		return false, nil
	}
	if err := os.MkdirAll(a.folder, 0o700); err != nil {
		return false, err
	}
	lock, taken := lockFolder(a.folder)
	if taken != nil {
		return false, nil //nolint:nilerr // the other worker makes it
	}
	defer lock.Close()
	a.removeOldest()
	list := loaded[:bytes.LastIndexByte(loaded, '\n')+1] // the JVM is still writing it
	if !bytes.Contains(list, []byte(" source: ")) {      // later JVMs list the plugins' classes too
		list = append(list, plugins...)
	}
	if err := os.WriteFile(a.path(pluginsName), []byte(plugins), 0o600); err != nil {
		return false, err
	}
	unpacking := writeUnpacked(a.path(unpackedName), plugins) // the archive serves without them
	if err = a.dump(ctx, list); ctx.Err() != nil {
		return false, nil
	}
	// A failure counts too, or each start would pay for it again.
	os.Remove(a.path(dueName))
	return err == nil, errors.Join(err, unpacking, os.WriteFile(a.path(countName), []byte(strconv.Itoa(classes)), 0o600))
}

// dump runs a JVM that reads the classes, and runs none of them.
func (a *archive) dump(ctx context.Context, classes []byte) error {
	list, draft := a.path("list"), a.path("draft")
	defer os.Remove(list)
	defer os.Remove(draft)
	if !a.hasJar() {
		if err := os.WriteFile(a.path(jarName), []byte(hostJar), 0o600); err != nil {
			return err
		}
	}
	if err := os.WriteFile(list, classes, 0o600); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, dumpTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, a.runtime.Java, append(layoutFlags(a.runtime.Flags), "-Xshare:dump", "-Xlog:disable",
		"-XX:-UsePerfData", "-XX:-CreateCoredumpOnCrash", "-XX:ErrorFile="+a.path("crash.log"),
		"-XX:SharedClassListFile="+list, "-XX:SharedArchiveFile="+draft, "-cp", a.runtime.classPath(a.path(jarName)))...)
	command.Env = slices.DeleteFunc(environment(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.Contains(name, "JAVA") && strings.HasSuffix(name, "_OPTIONS")
	})
	command.SysProcAttr, command.WaitDelay = childAttributes(), time.Second
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %.500s", err, output)
	}
	file, err := os.Open(draft)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := file.Sync(); err != nil {
		return err
	}
	sum, err := checksum(draft)
	if err != nil {
		return err
	}
	os.Remove(a.path(checksumName)) // or another worker could take the new archive for a damaged one
	if err := os.Rename(draft, a.path(archiveName)); err != nil {
		return err
	}
	return os.WriteFile(a.path(checksumName), []byte(sum), 0o600)
}

// removeOldest bounds the cache. A JVM that has the files open keeps them.
func (a *archive) removeOldest() {
	root := filepath.Dir(a.folder)
	entries, _ := os.ReadDir(root)
	var others []os.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), archivePrefix) && entry.Name() != filepath.Base(a.folder) {
			others = append(others, info)
		}
	}
	slices.SortFunc(others, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	for _, old := range others[min(len(others), keptArchives-1):] {
		os.RemoveAll(filepath.Join(root, old.Name()))
	}
}
