//go:build unix

package wholepath

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	childVariable = "PENSTOCK_BENCH_STANDINS"
	name          = "bench" // of the project, both topics and the subscription
)

func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	if err := serveStandIns(); err != nil {
		log.Fatal(err)
	}
}

// serveStandIns prints the stand-ins' addresses. For each count and size that
// it then reads, it publishes such messages and, once they are acked, prints
// how many records Kafka holds.
func serveStandIns() error {
	kafka, err := standin.StartKafka(standin.KafkaOptions{Partitions: 8})
	if err != nil {
		return err
	}
	pubsub, err := pubsubfake.Start(0)
	if err != nil {
		return err
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Addr()))
	if err != nil {
		return err
	}
	pubsub.CreateSubscription(name, name, name, pubsubfake.SubscriptionOptions{})
	fmt.Println(kafka.Addr(), pubsub.Addr())
	for {
		var count, size int
		if _, err := fmt.Scan(&count, &size); err != nil {
			return nil // the benchmark is over
		}
		if err := deliver(pubsub, count, size); err != nil {
			return err
		}
		ends, err := kadm.NewClient(client).ListEndOffsets(context.Background(), name)
		if err != nil {
			return err
		}
		var written int64
		ends.Each(func(end kadm.ListedOffset) { written += end.Offset })
		fmt.Println(written)
	}
}

func deliver(pubsub *pubsubfake.Server, count, size int) error {
	messages, data := make([]pubsubfake.Message, count), make([]byte, size)
	for i := range messages {
		messages[i].Data = data
	}
	if _, err := pubsub.Publish(name, name, messages...); err != nil {
		return err
	}
	for deadline := time.Now().Add(rig.Patience); pubsub.Stats(name, name).Backlog > 0; time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			return fmt.Errorf("messages are left: %+v", pubsub.Stats(name, name))
		}
	}
	return nil
}

// standIns is the parent's end of serveStandIns.
type standIns struct {
	kafka, pubsub string
	commands      io.Writer
	replies       io.Reader
	published     int
}

func startStandIns(t testing.TB) *standIns {
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	commands, err := child.StdinPipe()
	rig.Check(t, err)
	replies, err := child.StdoutPipe()
	rig.Check(t, err)
	child.Cancel = func() error { return nil } // it must outlive the worker
	rig.Check(t, child.Start())
	t.Cleanup(func() {
		commands.Close()
		_ = child.Wait() // it has printed any fault
	})
	s := &standIns{commands: commands, replies: replies}
	_, err = fmt.Fscanln(replies, &s.kafka, &s.pubsub)
	rig.Check(t, err)
	return s
}

// deliver publishes messages and returns once each is one record in Kafka.
func (s *standIns) deliver(t testing.TB, count, size int) {
	fmt.Fprintln(s.commands, count, size)
	var written int
	_, err := fmt.Fscanln(s.replies, &written)
	rig.Check(t, err)
	if s.published += count; written != s.published {
		t.Fatalf("Kafka holds %d records of %d messages", written, s.published)
	}
}
