package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/penstock-connect/penstock/connect"
	"github.com/penstock-connect/penstock/internal/fault"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/consumer"
	"github.com/penstock-connect/penstock/runtime/internal/spec"
)

const (
	// maxScanBytes ends one read, whoever's letters it has met.
	maxScanBytes = 8 << 20
	readTimeout  = 15 * time.Second
	// callTime is when a call starts no further read, and tells its caller that there is more.
	callTime = 5 * time.Second
)

// Options say whose letters are wanted.
type Options struct {
	Connector *spec.Connector
	// Topic is the dead-letter topic's name.
	Topic   string
	Clients *cluster.Pool
	Marks   Marks
	Log     *slog.Logger
}

// Topic is one connector's view of its dead-letter topic, as it was when opened. One
// goroutine uses it.
type Topic struct {
	connector  *spec.Connector
	name, id   string
	clients    *cluster.Pool
	marks      Marks
	log        *slog.Logger
	settings   consumer.Settings
	client     *cluster.Client
	release    func()
	partitions []partition
	// Unowned counts the records read so far that name no connector.
	Unowned int
}

type partition struct {
	id   int32
	mark mark
	end  int64
}

// Open finds where the letters that are not dealt with begin and end. A missing topic has none.
func Open(ctx context.Context, o Options) (_ *Topic, err error) {
	t := &Topic{connector: o.Connector, name: o.Topic, clients: o.Clients, marks: o.Marks, log: o.Log}
	connect.Parse(t.settings.Declare, map[string]string{
		"bootstrap.servers": "replaced:1", "isolation.level": "read_committed", "fetch.max.wait.ms": "100",
	}, nil)
	// The letters are on the producer's cluster. A sink's consumer is likelier to be allowed to read.
	connection := &t.settings.Fetch.Connection
	*connection = o.Connector.Producer.Connection
	if sink := o.Connector.Sink; sink != nil && slices.Equal(sink.Consumer.Fetch.Connection.Servers, connection.Servers) {
		*connection = sink.Consumer.Fetch.Connection
	}
	if t.client, t.release, err = o.Clients.Get(connection, o.Log); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if err := t.locate(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Close releases the connections.
func (t *Topic) Close() { t.release() }

func (t *Topic) locate(ctx context.Context) error {
	about, err := t.client.Topic(ctx, t.name)
	if errors.Is(err, kafka.ErrUnknownTopic) {
		return nil
	} else if err != nil {
		return err
	}
	t.id = about.ID
	var keys []connect.Fields
	earliest, latest := map[kafka.TopicPartition]int64{}, map[kafka.TopicPartition]int64{}
	for id := range int32(len(about.Partitions)) {
		keys = append(keys, t.markKey(id))
		earliest[t.at(id)], latest[t.at(id)] = cluster.Earliest, cluster.Latest
	}
	stored, err := t.marks.Read(ctx, keys...)
	if err != nil {
		return fmt.Errorf("reading what was replayed from the offset topic: %w", err)
	}
	if earliest, err = t.client.ListOffsets(ctx, earliest, true); err != nil {
		return err
	}
	if latest, err = t.client.ListOffsets(ctx, latest, true); err != nil {
		return err
	}
	for i, fields := range stored {
		p := partition{id: int32(i), end: latest[t.at(int32(i))]}
		if p.mark, err = parseMark(fields, t.id); err != nil {
			return err
		}
		if t.id == "" && p.mark.next > p.end { // the topic was made anew
			p.mark = mark{}
		}
		p.mark.next = max(p.mark.next, earliest[t.at(p.id)])
		t.partitions = append(t.partitions, p)
	}
	return nil
}

func (t *Topic) at(partition int32) kafka.TopicPartition {
	return kafka.TopicPartition{Topic: t.name, Partition: partition}
}

// List returns up to limit letters that are not dealt with, oldest first in each
// partition. next is nil unless there may be more, from there on.
func (t *Topic) List(ctx context.Context, from Cursor, limit int) (letters []Letter, next Cursor, err error) {
	next, began := Cursor{}, time.Now()
	more := false
	for _, p := range t.partitions {
		at := max(p.mark.next, from[p.id])
		for at < p.end && len(letters) < limit && time.Since(began) < callTime && sizeOf(letters) < maxScanBytes {
			var found []Letter
			if found, at, err = t.read(ctx, p, at, p.end, limit-len(letters)); err != nil {
				return nil, nil, err
			}
			letters = append(letters, found...)
		}
		next[p.id], more = at, more || at < p.end
	}
	if !more {
		next = nil
	}
	return letters, next, nil
}

func sizeOf(letters []Letter) (size int) {
	for i := range letters {
		size += letters[i].size()
	}
	return size
}

// read returns up to limit of the connector's letters in [from, end) that are not
// dealt with, and the offset that it got to.
func (t *Topic) read(ctx context.Context, p partition, from, end int64, limit int) (letters []Letter, next int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	var trouble atomic.Pointer[error]
	reader := consumer.NewReader(t.client, &t.settings, map[kafka.TopicPartition]consumer.Position{t.at(p.id): consumer.At(from)}, consumer.ReaderOptions{
		ReadAhead: func() int64 { return 1 << 20 },
		OnTrouble: func(f fault.Fault) { trouble.Store(&f.Cause) },
		OnGap:     func(kafka.TopicPartition, string) {}, OnFetch: func(int64, int) {},
	})
	defer reader.Close()
	for scanned := 0; from < end; {
		chunk, ok, err := reader.Next()
		if err != nil {
			return nil, 0, err
		}
		if !ok {
			if reader.Wait(ctx); ctx.Err() != nil {
				return nil, 0, cmp.Or(*cmp.Or(trouble.Load(), new(error)), ctx.Err())
			}
			continue
		}
		for chunk.Records.DropFrom(end); chunk.Records.Len() > 0; chunk.Records.DropFirst() {
			l := parse(p.id, chunk.Records.First().Copy())
			if len(letters) == limit || scanned >= maxScanBytes {
				return letters, l.Offset, nil
			}
			scanned += l.size()
			if owner := l.Context("connector.name"); owner == "" {
				t.Unowned++
			} else if owner == t.connector.Name && !slices.Contains(p.mark.done, l.Offset) {
				letters = append(letters, l.detached())
			}
		}
		from = chunk.Next.Offset
		chunk.Buffer.Release()
	}
	return letters, end, nil
}
