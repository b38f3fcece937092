//go:build integration

package pubsub

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig"
)

func TestChainThatFitsNoMessageTakesNone(t *testing.T) {
	t.Parallel()
	p := subscribed(t)
	p.publish(&rig.Message{Data: []byte(`{"name":"Ada","ssn":"1"}`)})
	dropField := p.config(settings{
		"name": name, "errors.tolerance": "all",
		"transforms": "t", "transforms.t.type": "ReplaceField$Value", "transforms.t.exclude": "ssn",
	})
	maskNothing := merged(dropField, settings{
		"value.converter": "JsonConverter", "transforms": "wrap,mask",
		"transforms.wrap.type": "HoistField$Value", "transforms.wrap.field": "body",
		"transforms.mask.type": "MaskField$Value", "transforms.mask.fields": "ssn",
	})
	for want, config := range map[string]settings{"transforms.t.type": dropField, "transforms.mask.fields": maskNothing} {
		reply, err := p.Do(http.MethodPut, path+"/config", config)
		rig.Check(t, err)
		if body := string(reply.Body); reply.Code != http.StatusBadRequest || !strings.Contains(body, want) || strings.Contains(body, "HoistField") {
			t.Fatalf("got %v, want a refusal of %s", reply, want)
		}
	}

	// An earlier release, or a Java worker, may have stored it.
	stored, err := json.Marshal(map[string]settings{"properties": dropField})
	rig.Check(t, err)
	rig.Check(t, kafka.Produce(&kgo.Record{Topic: p.Properties["config.storage.topic"], Key: []byte("connector-" + name), Value: stored}))
	_, err = p.WaitStatus(name, func(s rig.Status) bool {
		return s.Connector.State == "FAILED" && strings.Contains(s.Connector.Trace, "transforms.t.type")
	})
	rig.Check(t, err)

	rig.Check(t, p.Expect(http.StatusOK, http.MethodPut, path+"/config", p.config(nil)))
	rig.Eventually(t, rig.Patience, func() error {
		if n := p.count(); n != 1 {
			return fmt.Errorf("%d records, want the message that waited", n)
		}
		return nil
	})
}
