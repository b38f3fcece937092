package discover

import (
	"bytes"
	"os"
	"slices"
	"testing"
	"time"
)

func TestTheIndexIsUsedOnlyWhileItIsTrue(t *testing.T) {
	root, indexFile := t.TempDir(), t.TempDir()+"/index"
	jar := root + "/a-1.jar"
	install := func(class string) { // with one size and time, as in an image
		write(t, jar, jarOf(classFile(accessPublic, class, connectPackage+"sink/SinkConnector")))
		if err := os.Chtimes(jar, time.Unix(1, 0), time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
	}
	replaceInIndex := func(old, text string) {
		content, err := os.ReadFile(indexFile)
		if !bytes.Contains(content, []byte(old)) {
			t.Fatalf("the index lacks %s: %s %v", old, content, err)
		}
		write(t, indexFile, bytes.ReplaceAll(content, []byte(old), []byte(text)))
	}
	finds := func(when, class string) {
		t.Helper()
		classes, faults := Scan([]string{root}, indexFile)
		if c := classes[class]; len(classes) != 1 || len(faults) > 0 || c.Kind != Sink || c.Version != "1" || !slices.Equal(c.ClassPath, []string{jar}) {
			t.Errorf("%s, the scan found %v and %v, want %s", when, classes, faults, class)
		}
	}

	install("a/One")
	finds("with no index", "a.One")
	replaceInIndex("a.One", "a.Indexed")
	finds("with the same jar", "a.Indexed")
	replaceInIndex(`"Version":1`, `"Version":2`)
	finds("with an index of another version", "a.One")
	install("a/Two")
	finds("with another jar", "a.Two")
	replaceInIndex("}}", "")
	finds("with a damaged index", "a.Two")
	indexFile = root + "/missing/index"
	finds("with an index that cannot be written", "a.Two")
}

func TestAJarThatCannotBeReadIsReportedAtEveryScan(t *testing.T) {
	root, indexFile := t.TempDir(), t.TempDir()+"/index"
	damaged := jarOf(classFile(accessPublic, "b/Out", connectPackage+"sink/SinkConnector"))
	damaged[50] ^= 0xFF // in the class's bytes, so that the jar still opens
	write(t, root+"/damaged.jar", damaged)
	write(t, root+"/sound.jar", jarOf(classFile(accessPublic, "a/Out", connectPackage+"sink/SinkConnector")))
	for range 2 {
		if classes, faults := Scan([]string{root}, indexFile); len(faults) != 1 || classes["a.Out"].Kind != Sink {
			t.Errorf("the scan found %v and %v", classes, faults)
		}
	}
}
