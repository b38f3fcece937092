//go:build integration

package restapi

import (
	"encoding/json"
	"fmt"
	"maps"
)

// sinkSteps are for a sink with that config, whose topic has one record.
func sinkSteps(base map[string]string) []step {
	with := func(changes ...string) string {
		config := maps.Clone(base)
		for i := 0; i < len(changes); i += 2 {
			config[changes[i]] = changes[i+1]
		}
		encoded, _ := json.Marshal(config) // strings always encode
		return string(encoded)
	}
	offset := func(partition, offset string) string {
		return fmt.Sprintf(`{"offsets":[{"partition":%s,"offset":%s}]}`, partition, offset)
	}
	const (
		validate = "PUT /connector-plugins/" + sinkClass + "/config/validate"
		put      = "PUT /connectors/s/config"
		list     = "GET /connectors/s/offsets"
		alter    = "PATCH /connectors/s/offsets"
		reset    = "DELETE /connectors/s/offsets"
		letters  = "errors.deadletterqueue.topic.name"
		first    = `{"kafka_topic":"orders","kafka_partition":0}`
		zero     = `{"kafka_offset":0}`
	)
	return []step{
		{request: "GET /connector-plugins", until: `"class":"` + sinkClass + `","type":"sink"`},
		{request: "GET /connector-plugins/" + sinkClass + "/config", until: `"name":"topics.regex"`},
		{request: validate, body: with("name", "v"), same: faultyKeys},
		{request: validate, body: with("name", "v", "topics", " "), same: faultyKeys},
		{request: validate, body: with("name", "v", "topics.regex", "o.*"), same: faultyKeys},
		{request: validate, body: with("name", "v", "topics", "", "topics.regex", "o.*"), same: faultyKeys},
		{request: validate, body: with("name", "v", "topics", "", "topics.regex", "("), same: faultyKeys},
		{request: validate, body: with("name", "v", letters, sourceTopic), same: faultyKeys},
		{request: validate, body: with("name", "v", "topics", "", "topics.regex", "o.*", letters, "out"), same: faultyKeys},
		{request: put, body: with("topics", "")},
		{request: put, body: with("topics.regex", "o.*")},

		{request: put, body: with(), until: `"type":"sink"`},
		{request: "GET /connectors/s/status", until: running},
		{request: "GET /connectors/s/status", until: `"type":"sink"`},
		{request: "GET /connectors/s", until: `"type":"sink"`},
		{request: "GET /connectors/s/tasks"},
		{request: "GET /connectors/s/topics", until: sourceTopic, same: wholeBody},
		{request: list, until: `"kafka_offset":1`, same: wholeBody},
		{request: alter, body: offset(first, zero)},
		{request: reset},
		{request: "PUT /connectors/s/pause"},
		{request: "GET /connectors/s/status", until: `"id":0,"state":"PAUSED"`},
		{request: "PUT /connectors/s/stop"},
		{request: "GET /connectors/s/status", until: `"tasks":[]`},
		{request: "GET /connectors/s/status", until: `"STOPPED"`},

		{request: alter, body: offset(first, zero), until: "have been altered"},
		{request: list, until: `"kafka_offset":0`, same: wholeBody},
		{request: alter, body: offset(`{"kafka_topic":"orders","kafka_partition":"0"}`, `{"kafka_offset":"99"}`)},
		{request: alter, body: offset(`{"kafka_topic":"orders"}`, zero)},
		{request: alter, body: offset(`{"kafka_partition":0}`, zero)},
		{request: alter, body: offset(`{"kafka_topic":"orders","kafka_partition":"first"}`, zero)},
		{request: alter, body: offset(`null`, zero)},
		{request: alter, body: offset(first, `{}`)},
		{request: alter, body: offset(first, `{"kafka_offset":1.5}`)},
		{request: alter, body: offset(first, `{"kafka_offset":-1}`), differs: badOffsets},
		{request: alter, body: offset(`{"kafka_topic":"orders","kafka_partition":7}`, zero), differs: badOffsets},
		{request: list, until: `"kafka_offset":99`, same: wholeBody},
		{request: alter, body: offset(first, `null`)},
		{request: list, same: wholeBody},
		{request: alter, body: offset(first, zero)},
		{request: reset},
		{request: list, same: wholeBody},
		{request: reset},
		{request: "DELETE /connectors/s"},
	}
}

// wholeBody writes JSON with its members sorted.
func wholeBody(body string) string {
	var value any
	if json.Unmarshal([]byte(body), &value) != nil {
		return body
	}
	return fmt.Sprint(value)
}

// faultyKeys names the settings that a validation has errors for.
func faultyKeys(body string) string {
	var reply struct {
		Configs []struct {
			Value struct {
				Name   string
				Errors []string
			}
		}
	}
	if json.Unmarshal([]byte(body), &reply) != nil {
		return body
	}
	faulty := map[string]bool{}
	for _, config := range reply.Configs {
		if len(config.Value.Errors) > 0 {
			faulty[config.Value.Name] = true
		}
	}
	return fmt.Sprint(faulty)
}
