package admin

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/kafkatest"
	"github.com/penstock-connect/penstock/internal/standin"
)

func TestManyGroupsOnOldAndNewBrokers(t *testing.T) {
	for name, extra := range map[string][]kfake.Opt{"today": nil, "2.8": {kfake.MaxVersions(kversion.V2_8_0())}} {
		t.Run(name, func(t *testing.T) {
			r := kafkatest.New(t, standin.KafkaOptions{Brokers: 3, Extra: extra})
			r.Must(r.Kafka.CreateTopic("t", 1, nil))
			tp := kafka.TopicPartition{Topic: "t"}
			var names []string
			for i := range int64(30) {
				names = append(names, fmt.Sprintf("g%02d", i))
				r.Must(CommitToGroup(r.Ctx, r.Client, names[i], Commits{tp: {i, names[i]}}))
			}
			listed, err := ConsumerGroups(r.Ctx, r.Client)
			if r.Must(err); !slices.Equal(listed, names) {
				t.Fatalf("listed %v", listed)
			}
			r.Fault(kmsg.OffsetFetch, kerr.NotCoordinator, 2)
			commits, err := CommitsOfGroups(r.Ctx, r.Client, append(listed, "absent"))
			r.Must(err)
			members, err := MembersOfGroups(r.Ctx, r.Client, append(listed, "absent"))
			r.Must(err)
			for i, name := range append(names, "absent") {
				want := Commit{int64(i), name}
				if name == "absent" {
					want = Commit{}
				}
				if got := commits[name]; got.Err != nil || got.Value[tp] != want || members[name].Err != nil || members[name].Value != 0 {
					t.Errorf("%s has %+v and %+v", name, got, members[name])
				}
			}
		})
	}
}
