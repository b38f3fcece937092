package conffile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-connect/penstock/internal/java"
)

// Object is a JSON object of settings, as [DecodeJSON] leaves it.
type Object map[string]any

// Patch returns each value as text, and nil for null.
func (o Object) Patch() (map[string]*string, error) {
	patch := make(map[string]*string, len(o))
	for _, key := range slices.Sorted(maps.Keys(o)) {
		switch value := o[key].(type) {
		case nil:
			patch[key] = nil
		case string, bool, json.Number:
			patch[key] = new(fmt.Sprint(value))
		default:
			return nil, fmt.Errorf("%.200q holds an array or an object, but settings are flat: give a string, with commas between the items of a list", key)
		}
	}
	return patch, nil
}

// Settings returns each value as text, and refuses null.
func (o Object) Settings() (map[string]string, error) {
	patch, err := o.Patch()
	if err != nil {
		return nil, err
	}
	settings := make(map[string]string, len(patch))
	for _, key := range slices.Sorted(maps.Keys(patch)) {
		if patch[key] == nil {
			return nil, fmt.Errorf("%.200q is null: give it a value or leave it out", key)
		}
		settings[key] = *patch[key]
	}
	return settings, nil
}

// Connector reads o as a request to create a connector: name, config and
// initial_state. Other members are left alone.
func (o Object) Connector() (Connector, error) {
	config, ok := o["config"].(map[string]any)
	if !ok {
		return Connector{}, errors.New(`"config" must be an object that holds the connector's settings`)
	}
	head, err := Object{"name": o["name"], "initial_state": o["initial_state"]}.Patch()
	if err != nil {
		return Connector{}, err
	}
	var c Connector
	if name := head["name"]; name != nil {
		c.Name = java.Trim(*name)
	}
	if state := head["initial_state"]; state != nil {
		c.InitialState = strings.ToUpper(*state)
		if !slices.Contains([]string{"RUNNING", "PAUSED", "STOPPED"}, c.InitialState) {
			return Connector{}, fmt.Errorf("initial_state is %.200q: use RUNNING, PAUSED or STOPPED", *state)
		}
	}
	c.Values, err = Object(config).Settings()
	return c, err
}
