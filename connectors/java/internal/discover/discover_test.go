package discover

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// classFile makes the header of a class from its name, superclass and interfaces.
func classFile(access uint16, names ...string) []byte {
	short := binary.BigEndian.AppendUint16
	file := short([]byte{0xCA, 0xFE, 0xBA, 0xBE, 0, 0, 0, 61}, uint16(3+2*len(names)))
	file = append(file, constantLong, 0, 0, 0, 0, 0, 0, 0, 0) // takes two places
	for i, name := range names {
		file = append(short(append(file, constantText), uint16(len(name))), name...)
		file = short(append(file, constantClass), uint16(3+2*i))
	}
	file = short(short(short(short(file, access), 4), 6), uint16(len(names)-2))
	for i := range names[2:] {
		file = short(file, uint16(8+2*i))
	}
	return file
}

func write(t *testing.T, path string, content []byte) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, content, 0o644)); err != nil {
		t.Fatal(err)
	}
}

func jarOf(classes ...[]byte) []byte {
	var content bytes.Buffer
	jar := zip.NewWriter(&content)
	for _, class := range classes {
		h, _ := parseHeader(class)
		file, _ := jar.Create(h.name + ".class")
		_, _ = file.Write(class)
	}
	_ = jar.Close()
	return content.Bytes()
}

func TestPluginsAreFoundByTheirSupertypes(t *testing.T) {
	const object, public = "java/lang/Object", accessPublic
	root := t.TempDir()
	sink := classFile(public, "b/Out", connectPackage+"sink/SinkConnector")
	write(t, root+"/a/lib/base-1.jar", jarOf(classFile(public|accessAbstract, "a/Base", connectPackage+"source/SourceConnector")))
	write(t, root+"/a/a-core-2.0.Final.jar", jarOf(
		classFile(public, "a/In", "a/Base"), classFile(0, "a/Hidden", "a/Base"), classFile(public, "a/Loop", "a/Loop"),
		classFile(public, "a/Json", connectPackage+"json/JsonConverter"),
		classFile(public, "com/amazonaws/kafka/Secrets", object, "org/apache/kafka/common/config/provider/ConfigProvider")))
	write(t, root+"/b-1.10.jar", jarOf(sink))
	write(t, root+"/b-1.9.jar", jarOf(sink))
	write(t, root+"/c/c/Mask$Key.class", classFile(public, "c/Mask$Key", object, connectPackage+"transforms/Transformation"))
	write(t, root+"/broken.jar", []byte("not a jar"))
	if err := os.Symlink(root+"/a", root+"/a/again"); err != nil {
		t.Fatal(err)
	}

	classes, faults := Scan([]string{root, "", root + "/missing"}, "")
	var got []string
	for _, name := range slices.Sorted(maps.Keys(classes)) {
		c := classes[name]
		got = append(got, fmt.Sprint(name, " ", c.Kind, " ", c.Version, " ", len(c.ClassPath)))
	}
	want := []string{"a.In 1 2.0.Final 2", "a.Json 48 2.0.Final 2", "b.Out 2 1.10 1", "c.Mask$Key 4 undefined 1", "com.amazonaws.kafka.Secrets 64 2.0.Final 2"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if text := fmt.Sprint(faults); len(faults) != 2 || !strings.Contains(text, "broken.jar") || !strings.Contains(text, "missing") {
		t.Errorf("the faults are %v", faults)
	}
}

func FuzzParseHeader(f *testing.F) {
	f.Add(classFile(accessPublic, "a/B", "a/C", "a/D"))
	f.Fuzz(func(t *testing.T, file []byte) {
		if h, ok := parseHeader(file); ok && !bytes.Contains(file, []byte(h.name)) {
			t.Errorf("the name %q is not in the file", h.name)
		}
	})
}
