package runtime_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-connect/penstock/runtime"
)

func TestWorkerRestartsOnAServiceThatCannotDescribeConfigs(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.UnsupportedVersion, kerr.InvalidRequest, kerr.TopicAuthorizationFailed} {
		t.Run(refusal.Message, func(t *testing.T) {
			b := newBench(t)
			b.refuseDescribeConfigs(refusal)
			check(t, b.start(nil).stop())
			wantText(t, b.start(nil).log.String(), "cleanup.policy", "penstock-offsets")
			wantLine(t, examine(t, b.kafka.Addr()), "warn topic penstock-configs", "cleanup.policy is unchecked")
		})
	}
}

func (b *bench) refuseDescribeConfigs(refusal *kerr.Error) {
	b.kafka.ControlKey(int16(kmsg.DescribeConfigs), func(r kmsg.Request) (kmsg.Response, error, bool) {
		b.kafka.KeepControl()
		asked := r.(*kmsg.DescribeConfigsRequest).Resources[0]
		return &kmsg.DescribeConfigsResponse{Version: r.GetVersion(), Resources: []kmsg.DescribeConfigsResponseResource{
			{ErrorCode: refusal.Code, ResourceType: asked.ResourceType, ResourceName: asked.ResourceName},
		}}, nil, true
	})
}

func TestFewReplicasOfTheStateAreTold(t *testing.T) {
	for _, up := range []int{1, 2} {
		t.Run(counted(up), func(t *testing.T) {
			b := newBench(t)
			addBrokers := func(n int) {
				for range n {
					_, _, err := b.kafka.AddNode(-1, 0)
					check(t, err)
				}
			}
			addBrokers(up - 1)
			chosen := map[string]string{"status.storage.replication.factor": "1"}
			wantLine(t, examine(t, b.kafka.Addr()), "warn topic penstock-offsets", "only "+counted(up), "offset.storage.replication.factor")
			first := b.start(chosen)
			check(t, first.stop())
			wantWarned(t, first, "as many replicas as there are brokers up")

			addBrokers(3 - up)
			wantWarned(t, b.start(chosen), "too few replicas")
			wantLine(t, examine(t, b.kafka.Addr()), "warn topic penstock-offsets", "kafka-reassign-partitions")
		})
	}
}

func counted(replicas int) string { return []string{1: "1 replica", 2: "2 replicas"}[replicas] }

// wantWarned checks that the log warns of the two topics whose replicas no setting chose.
func wantWarned(t *testing.T, w *worker, text string) {
	t.Helper()
	var topics []string
	for line := range strings.Lines(w.log.String()) {
		if _, rest, _ := strings.Cut(line, " topic=penstock-"); strings.Contains(line, "level=WARN") && strings.Contains(line, text) {
			topics = append(topics, strings.Fields(rest)[0])
		}
	}
	if slices.Sort(topics); !slices.Equal(topics, []string{"configs", "offsets"}) {
		t.Errorf("%q is said of %q", text, topics)
	}
}

func TestProviderThatNothingUsesIsOnlyAWarning(t *testing.T) {
	b := newBench(t)
	strimzi := map[string]string{"config.providers": "secrets", "config.providers.secrets.class": "io.strimzi.kafka.KubernetesSecretConfigProvider"}
	wantText(t, strings.Join(must(runtime.LoadSettings(strimzi)).Warnings(), "\n"), "KubernetesSecretConfigProvider")
	w := b.start(strimzi)
	w.create("plain", counting("out"))
	_, err := w.Create(t.Context(), "needy", counting("${secrets:ns/name:key}"), "")
	wantCode(t, err, 400)
	wantText(t, err.Error(), "topic", "KubernetesSecretConfigProvider")

	strimzi["ssl.key.password"] = "${secrets:ns/name:key}"
	if _, err := runtime.LoadSettings(strimzi); err == nil {
		t.Error("a worker setting that needs the provider is accepted")
	}
}
