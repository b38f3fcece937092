package dedicated

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/runtime"
)

const fileProvider = "config.providers=file config.providers.file.class=org.apache.kafka.common.config.provider.FileConfigProvider "

func load(text string, flags Flags) Setup {
	return Load(fileOf(text), flags, runtime.Options{Plugins: service.BuiltInConnectors(), Log: slog.New(slog.DiscardHandler)})
}

func TestSoundFilesHaveNoFindings(t *testing.T) {
	for _, file := range []string{
		"",
		`B->A.enabled=true A->B.topics=.* replication.factor=1 checkpoints.topic.replication.factor=1 heartbeats.topic.replication.factor=1
		offset-syncs.topic.replication.factor=1 offset.storage.replication.factor=1 status.storage.replication.factor=1 config.storage.replication.factor=1`,
		"tasks.max=4 groups=g.* sync.group.offsets.enabled=true refresh.topics.interval.seconds=5 replication.policy.separator=_ offset.map.enabled=false",
		"B.exactly.once.source.support=enabled A.consumer.isolation.level=read_committed B.producer.compression.type=zstd B.offset.flush.interval.ms=100",
		"emit.checkpoints.enabled=false emit.heartbeats.enabled=false B->A.topics=x B->A.enabled=false",
		"emit.offset-syncs.enabled=false dedicated.mode.enable.internal.rest=true listeners=http://:9000",
		"emit.heartbeats.enabled=false topics=x A->B.topics=y bootstrap.servers=c:1 B.request.timeout.ms=5000 B.client.id=me",
		"security.protocol=SSL A.ssl.endpoint.identification.algorithm=",
	} {
		if s := load(pair+file, Flags{}); len(s.Problems)+len(s.Warnings) > 0 {
			t.Errorf("%s: %v", file, s.Findings)
		}
	}
}

func TestABadValueIsReportedOnceUnderTheFilesKey(t *testing.T) {
	for _, word := range []string{
		"A.bootstrap.servers=nowhere", "B.bootstrap.servers=nowhere", "security.protocol=TLS", "A->B.topics=(", "tasks.max=0",
		"B.session.timeout.ms=soon", "offset.storage.partitions=0", "A.consumer.isolation.level=x", "B.producer.compression.type=x",
		"emit.checkpoints.interval.seconds=x", "replication.policy.class=com.example.Own", "A.sasl.jaas.config=${file:/absent:k}",
	} {
		key, _, _ := strings.Cut(word, "=")
		if s := load(pair+fileProvider+word, Flags{}); len(s.Problems) != 1 || s.Problems[0].Key != key {
			t.Errorf("%s: got %v", word, s.Problems)
		}
	}
}

func TestAKeyThatNothingUsesIsWarnedOfOnce(t *testing.T) {
	for word, advice := range map[string]string{
		"topcs=x": "did you mean topics?", "nonsense=1": "not a setting", "A.nonsense=1": "not a setting", "A->B.nonsense=1": "not a setting",
		"A->B.topcs=x": "did you mean topics?", "A->C.topics=x": "aliases", "A.topics=x": "write A->B.topics", "name=x": "named after",
		"exactly.once.source.support=enabled":             "write B.exactly.once.source.support",
		"A->B.exactly.once.source.support=enabled":        "write B.exactly.once.source.support",
		"consumer.isolation.level=read_committed":         "write A.consumer.isolation.level",
		"producer.linger.ms=5":                            "write B.producer.linger.ms",
		"use.defaults.from=source":                        "write A->B.use.defaults.from",
		"A.isolation.level=read_committed":                "write A.consumer.isolation.level",
		"B.config.storage.topic=x config.storage.topic=y": "wins",
		"value.converter=StringConverter":                 "changes the bytes",
		"B.plugin.path=/x":                                "built into the binary",
		"rest.basic.auth.file=/x":                         "without --listen",
	} {
		key, _, _ := strings.Cut(word, "=")
		s := load(pair+word, Flags{})
		if len(s.Problems) > 0 || len(s.Warnings) != 1 || !strings.Contains(s.Warnings[0], key) || !strings.Contains(s.Warnings[0], advice) {
			t.Errorf("%s: got %v, want a warning with %q", word, s.Findings, advice)
		}
	}
}

func TestProvidersFillTheNodesKeysAndStayOutOfConfigsAndMessages(t *testing.T) {
	path := filepath.Join(t.TempDir(), "secrets")
	if err := os.WriteFile(path, []byte("on=true\nservers=hunter2:1\nbad=swordfish\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	file := strings.ReplaceAll(pair+fileProvider+"A->B.enabled=${file:P:on} B.bootstrap.servers=${file:P:servers} ", ":P:", ":"+path+":")
	s := load(file, Flags{})
	if len(s.Problems)+len(s.Warnings) > 0 || !s.Flows[0].Enabled || strings.Contains(fmt.Sprint(s.Flows[0].Connectors), "hunter2") {
		t.Errorf("got %v and %v", s.Findings, s.Flows)
	}
	for _, key := range []string{"B.session.timeout.ms", "tasks.max", "rest.max.request.bytes", "B->A.enabled", "clusters"} {
		s = load(file+key+"=${file:"+path+":bad}!", Flags{Listen: "127.0.0.1:0"})
		if len(s.Problems) != 1 || strings.Contains(fmt.Sprint(s.Findings), "swordfish") {
			t.Errorf("%s: got %v", key, s.Findings)
		}
	}
}

func TestWhoListens(t *testing.T) {
	if s := load(pair, Flags{}); s.API != nil {
		t.Error("it listens unasked")
	}
	if s := load(pair+internalRESTKey+"=true", Flags{}); s.API == nil || !s.API.PeersOnly {
		t.Errorf("the internal API is %+v", s.API)
	}
	if s := load(pair, Flags{Listen: ":8083"}); s.API.PeersOnly || !strings.Contains(fmt.Sprint(s.Warnings), "no authentication") {
		t.Errorf("an open listener gave %v", s.Warnings)
	}
	for file, want := range map[string]string{
		"": "http://h:1", "ssl.keystore.location=k": "http://h:1",
		"listeners=HTTPS://:2": "https://h:1", "listeners.https.ssl.keystore.location=k": "https://h:1", "ssl.client.auth=required": "https://h:1",
	} {
		if got := withScheme("h:1", fileOf(file)); got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
}
