package conffile

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// ReadAll is [Read] for a file that may hold several connectors, as YAML
// documents or in a Kubernetes List. It leaves out Kubernetes resources other
// than Strimzi's KafkaConnector, so it may return none.
func ReadAll(path string) ([]Connector, error) {
	text, err := readDecoded(path)
	if err != nil {
		return nil, err
	}
	var object Object
	extension := strings.ToLower(filepath.Ext(path))
	if extension == ".json" && parseJSON(text, &object) == nil && object["apiVersion"] != nil && object["kind"] != nil {
		text, extension = jsonAsYAML(object), ".yaml"
	}
	if extension == ".yaml" || extension == ".yml" {
		if documents, err := yamlDocuments(text); err != nil || len(documents) > 0 {
			all, more := connectorsIn(documents)
			return all, inFile(path, errors.Join(err, more))
		}
	}
	c, err := parseFile(path, text)
	return []Connector{c}, err
}

// jsonAsYAML writes o afresh, since YAML lacks some of JSON's escapes.
func jsonAsYAML(o Object) string {
	text, _ := json.MarshalIndent(o, "", " ") // it was decoded from JSON
	return string(text)
}

// parseResources reads text if it starts with a Kubernetes resource.
func parseResources(text string) (all []Connector, isResource bool, err error) {
	documents, err := yamlDocuments(text)
	if err != nil || len(documents) == 0 || kindOf(documents[0]) == "" {
		return nil, false, err
	}
	all, err = connectorsIn(documents)
	return all, true, err
}

func only(all []Connector, err error) (Connector, error) {
	if err == nil && len(all) == 1 {
		return all[0], nil
	} else if err == nil {
		err = fmt.Errorf("it holds %d KafkaConnector resources, where one is expected; apply and validate take any number", len(all))
	}
	return Connector{}, err
}

func connectorsIn(documents []*yaml.Node) (all []Connector, err error) {
	for _, document := range documents {
		if items := member(document, "items"); strings.HasSuffix(kindOf(document), "List") && items != nil {
			for _, item := range items.Content {
				if all, err = appendDocument(all, item); err != nil {
					return nil, err
				}
			}
		} else if all, err = appendDocument(all, document); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func appendDocument(all []Connector, document *yaml.Node) ([]Connector, error) {
	switch kind := kindOf(document); {
	case kind == "KafkaConnector":
		c, err := kafkaConnector(document)
		return append(all, c), err
	case kind != "" && member(member(document, "spec"), "class") != nil && strings.Contains(textOf(document, "apiVersion"), "strimzi"):
		// Left out, it would be pruned.
		return nil, &lineError{document.Line, fmt.Sprintf("kind is %.100q: use KafkaConnector", kind)}
	case kind != "":
		return all, nil
	}
	object, err := yamlObject(document)
	if err != nil {
		return nil, err
	}
	c, err := object.asConnector()
	return append(all, c), err
}

func kafkaConnector(document *yaml.Node) (c Connector, err error) {
	c.Name, c.Values = textOf(member(document, "metadata"), "name"), map[string]string{}
	spec := member(document, "spec")
	if c.Name == "" || textOf(spec, "class") == "" {
		return c, &lineError{document.Line, "a KafkaConnector needs metadata.name and spec.class"}
	}
	if config := member(spec, "config"); config != nil && config.Tag != "!!null" {
		if config.Kind != yaml.MappingNode {
			return c, &lineError{config.Line, `spec.config is not a mapping: write each setting as "key: value"`}
		}
		object, err := yamlMapping(config, false)
		if err != nil {
			return c, err
		}
		if c.Values, err = Object(object).Settings(); err != nil {
			return c, err
		}
	}
	settings := map[string]string{"class": "connector.class", "tasksMax": "tasks.max", "version": "connector.plugin.version"}
	for i := 0; i < len(spec.Content); i += 2 {
		switch key := spec.Content[i]; {
		case member(spec, key.Value) != followAlias(spec.Content[i+1]):
			return c, &lineError{key.Line, fmt.Sprintf("spec.%.100s is given twice: keep one", key.Value)}
		case settings[key.Value] != "":
			c.Values[settings[key.Value]] = textOf(spec, key.Value)
		case slices.Contains([]string{"autoRestart", "listOffsets", "alterOffsets"}, key.Value):
			c.Warnings = append(c.Warnings, "spec."+key.Value+" is for Strimzi's operator, and has no effect")
		case !slices.Contains([]string{"config", "state", "pause"}, key.Value):
			return c, &lineError{key.Line, fmt.Sprintf("a KafkaConnector has no spec.%.100s: settings go under spec.config", key.Value)}
		}
	}
	c.Values["name"] = c.Name
	c.State, err = stateIn(spec)
	c.InitialState = c.State
	return c, err
}

// stateIn reads spec.state, or the older spec.pause.
func stateIn(spec *yaml.Node) (string, error) {
	if given := member(spec, "state"); given != nil {
		if state := strings.ToUpper(given.Value); slices.Contains([]string{"RUNNING", "PAUSED", "STOPPED"}, state) {
			return state, nil
		}
		return "", &lineError{given.Line, fmt.Sprintf("spec.state is %.100q: use running, paused or stopped", given.Value)}
	}
	if given := member(spec, "pause"); given != nil {
		if state, known := map[string]string{"true": "PAUSED", "false": "RUNNING"}[strings.ToLower(given.Value)]; known {
			return state, nil
		}
		return "", &lineError{given.Line, fmt.Sprintf("spec.pause is %.100q: use true or false", given.Value)}
	}
	return "", nil
}

// kindOf returns "" for a document that is not a Kubernetes resource.
func kindOf(document *yaml.Node) string {
	if member(document, "apiVersion") == nil || member(document, "connector.class") != nil {
		return ""
	}
	return textOf(document, "kind")
}

// member returns nil if mapping is not one, or lacks the key.
func member(mapping *yaml.Node, key string) *yaml.Node {
	if mapping == nil || mapping.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i < len(mapping.Content); i += 2 {
		if mapping.Content[i].Value == key {
			return followAlias(mapping.Content[i+1])
		}
	}
	return nil
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func textOf(mapping *yaml.Node, key string) string {
	if value := member(mapping, key); value != nil && value.Tag != "!!null" {
		return strings.TrimSpace(value.Value)
	}
	return ""
}
