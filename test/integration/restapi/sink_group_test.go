//go:build integration

package restapi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

// The workers have no sink in common. Java writes lines to a file, and Penstock
// publishes to a stand-in for Pub/Sub.
const (
	javaSinkClass = "org.apache.kafka.connect.file.FileStreamSinkConnector"
	ourSinkClass  = "io.penstock.PubSubSinkConnector"
	// sinkClass stands for either in a script.
	sinkClass = "SINK_CLASS"

	sinkPartitions = 4
)

// side is one worker's sink, and what it has delivered.
type side struct {
	*rig.Worker
	name      string
	config    map[string]string
	delivered func() []string
}

// newSides prepares a sink of one name for each worker. Their configs differ only in the class.
func newSides(t *testing.T, java, ours *rig.Worker, topic string, more map[string]string) (ofJava, ofOurs side) {
	server, err := pubsubfake.Start(0)
	rig.Check(t, err)
	t.Cleanup(server.Close)
	server.CreateTopic(rig.Project, "out")
	var mu sync.Mutex
	var published []string
	server.SetFaults(pubsubfake.Faults{BeforePublish: func(_ context.Context, messages []pubsubfake.Message) error {
		mu.Lock()
		defer mu.Unlock()
		for _, m := range messages {
			published = append(published, string(m.Data))
		}
		return nil
	}})
	file := filepath.Join(t.TempDir(), "lines")
	config := func(class string) map[string]string {
		const text = "org.apache.kafka.connect.storage.StringConverter"
		config := map[string]string{
			"connector.class": class, "topics": topic, "key.converter": text, "value.converter": text, "file": file,
			"project": rig.Project, "pubsub.topic": "out", "pubsub.endpoint": server.Addr(), "pubsub.emulator": "true",
			"consumer.override.heartbeat.interval.ms": "200",
		}
		maps.Copy(config, more)
		return config
	}
	ofJava = side{java, topic, config(javaSinkClass), func() []string {
		lines, err := os.ReadFile(file)
		if !errors.Is(err, fs.ErrNotExist) {
			rig.Check(t, err)
		}
		return strings.Fields(string(lines))
	}}
	return ofJava, side{ours, topic, config(ourSinkClass), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(published)
	}}
}

// call repeats a request that Java turns away while it rebalances.
func (s side) call(t *testing.T, method, path string, body any) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		reply, err := s.Do(method, "/connectors/"+s.name+path, body)
		if err == nil && reply.Code >= http.StatusMultipleChoices {
			err = errors.New(reply.String())
		}
		return err
	})
}

func (s side) start(t *testing.T) { s.call(t, http.MethodPut, "/config", s.config) }
func (s side) stop(t *testing.T)  { s.call(t, http.MethodDelete, "", nil) }

// awaitMore waits until the sink has delivered from that many partitions since the call.
func (s side) awaitMore(t *testing.T, partitions int) {
	t.Helper()
	before := len(s.delivered())
	rig.Eventually(t, rig.Patience, func() error {
		seen := map[int]bool{}
		for _, value := range s.delivered()[before:] {
			n, _ := strconv.Atoi(value) // expectEachOnce finds any other
			seen[n%sinkPartitions] = true
		}
		if len(seen) < partitions {
			return fmt.Errorf("%s has delivered from the partitions %v", s.config["connector.class"], seen)
		}
		return nil
	})
}

// feed makes a topic and writes numbers to it, until end is called and says how many.
func feed(t *testing.T) (topic string, end func() int) {
	topic = rig.Name("turns")
	rig.Check(t, kafka.CreateTopic(topic, sinkPartitions, nil))
	ctx, cancel := context.WithCancel(t.Context())
	var feeding sync.WaitGroup
	fed := 0
	feeding.Go(func() {
		for ticks := time.Tick(20 * time.Millisecond); ctx.Err() == nil; <-ticks {
			var records []*kgo.Record
			for range sinkPartitions {
				records = append(records, &kgo.Record{Topic: topic, Partition: int32(fed % sinkPartitions), Value: []byte(strconv.Itoa(fed))})
				fed++
			}
			if err := kafka.Produce(records...); err != nil {
				t.Error(err)
				return
			}
		}
	})
	end = func() int { cancel(); feeding.Wait(); return fed }
	t.Cleanup(func() { end() })
	return topic, end
}

// awaitGroup waits until the sinks' group is settled, with that many members and that assignor.
func awaitGroup(t *testing.T, name string, members int, assignor string) {
	t.Helper()
	rig.Eventually(t, rig.Patience, func() error {
		groups, err := kafka.Admin.DescribeGroups(t.Context(), "connect-"+name)
		g := groups["connect-"+name]
		if err == nil && (len(g.Members) != members || members > 0 && (g.State != "Stable" || g.Protocol != assignor)) {
			err = fmt.Errorf("the group is %s, with %d members and the assignor %q", g.State, len(g.Members), g.Protocol)
		}
		return err
	})
}

// expectEachOnce waits for the last commit, and compares what the sinks delivered with what was fed.
func expectEachOnce(t *testing.T, fed int, a, b side) {
	t.Helper()
	ends, err := kafka.EndOffsets(a.name, rig.ReadCommitted)
	rig.Check(t, err)
	rig.Check(t, kafka.WaitGroupOffsets("connect-"+a.name, a.name, ends))
	all := slices.Concat(a.delivered(), b.delivered())
	copies := map[string]int{}
	for _, value := range all {
		copies[value]++
	}
	for n := range fed {
		if got := copies[strconv.Itoa(n)]; got != 1 || len(all) != fed {
			t.Fatalf("%d records were delivered for %d, and record %d came %d times", len(all), fed, n, got)
		}
	}
	t.Logf("%d records, each once: %d and %d", fed, len(a.delivered()), len(b.delivered()))
}

func sinksTakeTurns(t *testing.T, java, ours *rig.Worker) {
	topic, end := feed(t)
	ofJava, ofOurs := newSides(t, java, ours, topic, nil)
	for _, s := range []side{ofJava, ofOurs, ofJava, ofOurs} {
		s.start(t)
		s.awaitMore(t, sinkPartitions)
		s.stop(t)
		awaitGroup(t, topic, 0, "")
	}
	ofJava.start(t)
	defer ofJava.stop(t)
	expectEachOnce(t, end(), ofJava, ofOurs)
}

// sinksShareAGroup lets the second member in, and then takes the first, which leads, out.
func sinksShareAGroup(t *testing.T, java, ours *rig.Worker, assignor string, javaLeads bool) {
	var config map[string]string
	if assignor != "range" { // which both choose by default
		config = map[string]string{"consumer.override.partition.assignment.strategy": "org.apache.kafka.clients.consumer.CooperativeStickyAssignor"}
	}
	topic, end := feed(t)
	second, first := newSides(t, java, ours, topic, config)
	if javaLeads {
		first, second = second, first
	}
	first.start(t)
	first.awaitMore(t, sinkPartitions)
	second.start(t)
	defer second.stop(t)
	second.awaitMore(t, sinkPartitions/2)
	awaitGroup(t, topic, 2, assignor)
	first.awaitMore(t, sinkPartitions/2)
	if led := strings.Contains(java.Log(), "groupId=connect-"+topic+"] Finished assignment"); led != javaLeads {
		t.Errorf("that Java has assigned partitions is %v", led)
	}
	first.stop(t)
	second.awaitMore(t, sinkPartitions)
	expectEachOnce(t, end(), first, second)
}
