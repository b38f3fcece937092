package runtime_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/runtime"
)

func TestBadWorkerSettingsAreAllReported(t *testing.T) {
	_, err := runtime.LoadSettings(map[string]string{
		"session.timeout.ms": "3000", "heartbeat.interval.ms": "3000",
		"offset.storage.partitions": "0", "status.storage.topic": "penstock-configs",
		"inter.worker.signature.algorithm": "HmacSHA512", "exactly.once.source.support": "yes",
	})
	wantText(t, fmt.Sprint(err), "heartbeat.interval.ms=3000 must be below", `"0" for configuration offset.storage.partitions`,
		"a name of its own", "lacks HmacSHA512", `"yes" for configuration exactly.once.source.support`)
}

func TestAStandaloneFileIsRefusedWithTheWayOver(t *testing.T) {
	_, err := runtime.LoadSettings(map[string]string{"offset.storage.file.filename": "/tmp/connect.offsets"})
	wantText(t, fmt.Sprint(err), "standalone", "PATCH /connectors/NAME/offsets")
}

func TestADedicatedMirrorMakersFileIsRefusedWithTheWayOver(t *testing.T) {
	_, err := runtime.LoadSettings(map[string]string{"clusters": "a , b", "a.bootstrap.servers": "a:1", "a->b.enabled": "true"})
	wantText(t, fmt.Sprint(err), "dedicated MirrorMaker", "MirrorSourceConnector")
	must(runtime.LoadSettings(map[string]string{"clusters": "a"}))
}

func TestJavaOnlySettingsWarnAndDoNotStopTheStart(t *testing.T) {
	ignored := []string{
		"plugin.path", "plugin.discovery", "internal.key.converter", "log4j.root.loglevel", "confluent.license",
		"metrics.context.a", "producer.interceptor.classes", "consumer.interceptor.classes", "cleanup.policy",
	}
	values := map[string]string{"bootstrap.server": "x:1", "config.storage.replication.factor": "-1"}
	for _, key := range ignored {
		values[key] = "x"
	}
	warnings := strings.Join(must(runtime.LoadSettings(values)).Warnings(), "\n")
	wantText(t, warnings, append(ignored, "did you mean bootstrap.servers")...)
}
