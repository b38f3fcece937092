package runtime_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/runtime"
)

const jsonSchemaConverter = "io.confluent.connect.json.JsonSchemaConverter"

func startRegistry(t *testing.T) *registryfake.Server {
	registry := must(registryfake.Start(0))
	t.Cleanup(registry.Close)
	return registry
}

func refuseLogins(w http.ResponseWriter, _ *http.Request) bool {
	w.WriteHeader(http.StatusUnauthorized)
	return true
}

func withPassword(url string) string { return strings.Replace(url, "://", "://user:hunter2@", 1) }

func TestRegistryOutageStallsAndDropsNothing(t *testing.T) {
	b, registry := newBench(t), startRegistry(t)
	registry.Intercept(refuseLogins)
	w := b.start(map[string]string{"value.converter": jsonSchemaConverter, "value.converter.schema.registry.url": withPassword(registry.URL())})
	w.create("c", counting("out", "limit", "5", "errors.tolerance", "all"))
	var status string
	waitFor(t, "true", func() string {
		status = fmt.Sprint(w.waitStates("c", "RUNNING RUNNING"))
		return fmt.Sprint(strings.Contains(status, "401"))
	})
	if wantText(t, status, registry.URL()); strings.Contains(status, "hunter2") {
		t.Errorf("the status shows the password: %s", status)
	}
	registry.Intercept(nil)
	b.waitCount("out", 5)
	if got := registry.Versions("out-value"); len(got) != 1 {
		t.Errorf("registered %v", got)
	}
}

func TestRegistrySecretsAreMasked(t *testing.T) {
	w := must(runtime.New(must(runtime.LoadSettings(map[string]string{})), withStamps()))
	for key, value := range map[string]string{
		"schema.registry.url": "https://u:a/hunter2@registry", "basic.auth.user.info": "hunter2", "bearer.auth.token": "hunter2",
		"bearer.auth.client.secret": "hunter2", "schema.registry.ssl.key.password": "hunter2", "rule.executors.e.param.id": "hunter2",
	} {
		config := counting("t", "name", "c", "value.converter", jsonSchemaConverter, "value.converter."+key, value)
		if shown := fmt.Sprint(w.Mask(config), must(w.Validate(config["connector.class"], config))); strings.Contains(shown, "hunter2") {
			t.Errorf("%s is shown", key)
		}
	}
}

func TestDoctorAsksTheRegistries(t *testing.T) {
	b, open, shut := newBench(t), startRegistry(t), startRegistry(t)
	shut.Intercept(refuseLogins)
	b.createStateTopics()
	b.storeConnector("c", counting("out", "key.converter", jsonSchemaConverter, "key.converter.schema.registry.url", open.URL(),
		"value.decoder", jsonSchemaConverter, "value.decoder.schema.registry.url", open.URL(),
		"value.converter", jsonSchemaConverter, "value.converter.schema.registry.url", withPassword(shut.URL())))
	found := examine(t, b.kafka.Addr())
	wantLine(t, found, "ok key registry of c", "answers")
	wantLine(t, found, "ok value.decoder's registry of c", "answers")
	wantLine(t, found, "FAIL value registry of c", shut.URL(), "401")
}
