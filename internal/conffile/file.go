// Package conffile reads settings as people save them: Java properties, JSON
// and YAML, and the environment of a container. It never
// expands ${...}, and its errors name a line but never quote a secret.
package conffile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/penstock-connect/penstock/internal/java"
)

// maxFileSize keeps a wrong path, such as a device's, from filling memory.
const maxFileSize = 16 << 20

// File is a set of settings, and what was doubtful about them.
type File struct {
	Values   map[string]string
	Warnings []string
}

// Connector is a connector's file, or a request to create one.
type Connector struct {
	File
	Name string
	// InitialState is RUNNING, PAUSED, STOPPED or empty.
	InitialState string
	// State is a KafkaConnector's, which also counts for a connector that exists.
	State string
}

// ReadProperties reads a Java properties file.
func ReadProperties(path string) (map[string]string, error) {
	text, err := readDecoded(path)
	if err != nil {
		return nil, err
	}
	if text, err = propertiesText(text); err != nil {
		return nil, inFile(path, err)
	}
	file, err := parseProperties(text)
	return file.Values, inFile(path, err)
}

// Read reads a file of flat settings, or a request to create a connector, in
// properties, JSON or YAML, or one KafkaConnector. Name is empty if the file gives none.
func Read(path string) (Connector, error) {
	text, err := readDecoded(path)
	if err != nil {
		return Connector{}, err
	}
	return parseFile(path, text)
}

func parseFile(path, text string) (Connector, error) {
	c, err := parse(text, strings.ToLower(filepath.Ext(path)))
	if err == nil && len(c.Values) == 0 {
		c.Warnings = append(c.Warnings, "the file holds no settings")
	}
	for i, warning := range c.Warnings {
		c.Warnings[i] = path + ": " + warning
	}
	return c, inFile(path, err)
}

func parse(text, extension string) (c Connector, err error) {
	var object Object
	switch {
	case extension == ".yaml" || extension == ".yml":
		if all, isResource, err := parseResources(text); isResource {
			return only(all, err)
		}
		object, err = parseYAML(text)
	case extension == ".json" || strings.HasPrefix(strings.TrimLeft(text, blanks+"\n"), "{"):
		if err = parseJSON(text, &object); err == nil && object["apiVersion"] != nil && object["kind"] != nil {
			all, _, err := parseResources(jsonAsYAML(object))
			return only(all, err)
		}
	case extension == ".toml":
		err = errors.New("TOML is not read: " + useAKnownFormat)
	default:
		if text, err = propertiesText(text); err != nil {
			return c, err
		}
		if err = checkNotAnotherFormat(text); err != nil {
			return c, err
		}
		c.File, err = parseProperties(text)
		c.Name = java.Trim(c.Values["name"])
		return c, err
	}
	if err != nil {
		return c, err
	}
	return object.asConnector()
}

// asConnector reads flat settings, or a request to create a connector.
func (o Object) asConnector() (c Connector, err error) {
	if _, isRequest := o["config"].(map[string]any); isRequest {
		if c, err = o.Connector(); err == nil && c.Name+c.Values["name"] == "" {
			c.Values["name"] = "" // only flat settings may leave the name to the caller
		}
	} else {
		c.Values, err = o.Settings()
	}
	switch inner := java.Trim(c.Values["name"]); {
	case c.Name == "":
		c.Name = inner
	case inner != "" && inner != c.Name:
		err = fmt.Errorf("name is %q but the name in config is %q: keep one", c.Name, inner)
	}
	return c, err
}

// ReadText reads a text file, with Unix line ends.
func ReadText(path string) (string, error) {
	text, err := readDecoded(path)
	if err != nil {
		return "", err
	}
	return text, inFile(path, checkUTF8(text))
}

func readDecoded(path string) (string, error) {
	f, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFileSize {
		return "", inFile(path, errors.New("larger than 16 MiB, so not a file of settings"))
	}
	text, err := decode(data)
	return text, inFile(path, err)
}

func inFile(path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
