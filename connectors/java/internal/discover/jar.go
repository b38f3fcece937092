package discover

import (
	"archive/zip"
	"bytes"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// maxClassBytes is far above any class's header.
const maxClassBytes = 8 << 20

// libraries hold most of the classes that plugins bundle, and no plugin, except in a
// package that is named after Kafka. Leaving them unread saves most of a scan's time.
var libraries = []string{
	"META-INF/", "com/amazonaws/", "com/ctc/", "com/fasterxml/", "com/github/benmanes/", "com/google/api/", "com/google/common/",
	"com/google/gson/", "com/google/protobuf/", "com/ibm/icu/", "com/mysql/", "com/nimbusds/", "com/squareup/", "com/sun/", "io/grpc/",
	"io/netty/", "io/opentelemetry/", "it/unimi/", "jakarta/", "javax/", "kotlin/", "net/bytebuddy/", "okhttp3/", "oracle/jdbc/",
	"org/antlr/", "org/apache/arrow/", "org/apache/avro/", "org/apache/commons/", "org/apache/hadoop/", "org/apache/hc/", "org/apache/hive/",
	"org/apache/http/", "org/apache/iceberg/shaded/", "org/apache/logging/", "org/apache/orc/", "org/apache/parquet/",
	"org/apache/zookeeper/", "org/bouncycastle/", "org/bson/", "org/checkerframework/", "org/eclipse/", "org/glassfish/", "org/hibernate/",
	"org/joda/", "org/postgresql/", "org/springframework/", "reactor/", "scala/", "shaded/", "software/amazon/awssdk/",
}

func mayBePlugin(file string) bool {
	if !strings.HasSuffix(file, ".class") {
		return false
	}
	if rest, isKafkas := strings.CutPrefix(file, "org/apache/kafka/"); isKafkas {
		return strings.HasPrefix(rest, "connect/")
	}
	return strings.Contains(file, "kafka") || !slices.ContainsFunc(libraries, func(prefix string) bool { return strings.HasPrefix(file, prefix) })
}

// readHeaders reads a jar or a folder of classes. It passes over a file that is no
// class, as a class loader would.
func readHeaders(path string) (headers []header, err error) {
	var content bytes.Buffer
	add := func(file io.ReadCloser, err error) error {
		if err != nil {
			return err
		}
		defer file.Close()
		content.Reset()
		_, err = content.ReadFrom(io.LimitReader(file, maxClassBytes))
		if h, ok := parseHeader(content.Bytes()); ok && len(h.supertypes) > 0 {
			headers = append(headers, h)
		}
		return err
	}
	if isFolder(path) {
		folder := os.DirFS(path)
		err := fs.WalkDir(folder, ".", func(name string, _ fs.DirEntry, err error) error {
			if err != nil || !mayBePlugin(name) {
				return err
			}
			return add(folder.Open(name))
		})
		return headers, err
	}
	jar, err := zip.OpenReader(path)
	if err != nil {
		return nil, err
	}
	defer jar.Close()
	for _, file := range jar.File {
		if mayBePlugin(file.Name) {
			if err := add(file.Open()); err != nil {
				return headers, err
			}
		}
	}
	return headers, nil
}
