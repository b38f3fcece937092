package conffile

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"go.yaml.in/yaml/v4"
)

// maxYAMLSize bounds memory: each item decodes to a node of some hundred bytes.
const maxYAMLSize = 1 << 20

// yamlDocuments returns the documents that are not empty.
func yamlDocuments(text string) (documents []*yaml.Node, err error) {
	if len(text) > maxYAMLSize {
		return nil, errors.New("larger than the limit of 1 MiB for YAML")
	}
	if err := checkUTF8(text); err != nil {
		return nil, err
	}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, yamlError(err)
		}
		if content := document.Content[0]; content.Tag != "!!null" {
			documents = append(documents, content)
		}
	}
}

// parseYAML reads one document with the shape of a JSON file. Values keep their
// spelling, so 1.50 and 010 stay as written.
func parseYAML(text string) (Object, error) {
	switch documents, err := yamlDocuments(text); {
	case err != nil || len(documents) == 0:
		return Object{}, err
	case len(documents) > 1:
		return nil, &lineError{documents[1].Line, "a second YAML document: give each a file of its own"}
	default:
		return yamlObject(documents[0])
	}
}

func yamlObject(root *yaml.Node) (Object, error) {
	if root.Kind != yaml.MappingNode {
		return nil, &lineError{root.Line, `not a YAML mapping: write each setting as "key: value"`}
	}
	return yamlMapping(root, true)
}

// yamlError leaves the library's words out, since they can quote a secret.
func yamlError(err error) error {
	const cause = "not valid YAML: check the indentation, and put quotes around a value with special characters"
	if load, ok := errors.AsType[*yaml.LoadError](err); ok && load.Mark.Line > 0 {
		return &lineError{load.Mark.Line, cause}
	}
	return errors.New(cause)
}

func yamlMapping(mapping *yaml.Node, isRoot bool) (map[string]any, error) {
	object := map[string]any{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key, value := mapping.Content[i], mapping.Content[i+1]
		if value.Kind == yaml.AliasNode {
			value = value.Alias
		}
		_, repeated := object[key.Value]
		var err error
		switch {
		case key.Kind != yaml.ScalarNode:
			err = &lineError{key.Line, "a key must be plain text"}
		case repeated:
			err = &lineError{key.Line, fmt.Sprintf("%.200q is given twice: keep one", key.Value)}
		case value.Style&yaml.TaggedStyle != 0 && value.Tag != "!!str":
			err = &lineError{key.Line, fmt.Sprintf("the value of %.200q starts with a YAML tag: put it in quotes", key.Value)}
		case value.Kind == yaml.MappingNode && isRoot && key.Value == "config":
			object[key.Value], err = yamlMapping(value, false)
		case value.Kind != yaml.ScalarNode:
			err = &lineError{key.Line, fmt.Sprintf("%.200q holds a list or a mapping, but settings are flat: "+
				"write each whole key, as in tasks.max, with commas between the items of a list", key.Value)}
		case value.Tag == "!!null" && value.Value != "":
			object[key.Value] = nil
		default:
			object[key.Value] = value.Value
		}
		if err != nil {
			return nil, err
		}
	}
	return object, nil
}
