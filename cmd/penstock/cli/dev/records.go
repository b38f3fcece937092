package dev

import (
	"context"
	"io"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/internal/kafka"
	"github.com/penstock-connect/penstock/internal/kafka/cluster"
	"github.com/penstock-connect/penstock/internal/kafka/tail"
	"github.com/penstock-connect/penstock/internal/signal"
)

const (
	topicScanInterval = 250 * time.Millisecond
	maxPrintedTopics  = 100
	// maxLinesPerScan keeps a flood from burying the curl lines.
	maxLinesPerScan = 25
)

// recordPrinter prints records, and counts those it has no room for.
type recordPrinter struct {
	mu   sync.Mutex
	out  io.Writer
	seen int
}

// printRecords follows users' topics until ctx ends.
func printRecords(ctx context.Context, broker string, out io.Writer) error {
	settings, err := kafka.ParseSettings(map[string]string{"bootstrap.servers": broker})
	if err != nil {
		return err
	}
	client, err := cluster.NewClient(settings, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer client.Close()
	var tails sync.WaitGroup
	defer tails.Wait()

	printer, followed := &recordPrinter{out: out}, map[string]bool{}
	for {
		topics, _ := client.Topics(ctx) // the next scan makes up for a failed one
		for _, topic := range topics {
			if topic.Internal || strings.HasPrefix(topic.Name, devGroup+"-") || followed[topic.Name] || len(followed) == maxPrintedTopics {
				continue
			}
			followed[topic.Name] = true
			tail := tail.NewReader(client, topic.Name, true, func(r tail.Record) { printer.print(topic.Name, r) })
			tails.Go(func() { tail.Run(ctx) })
		}
		if !signal.Sleep(ctx, topicScanInterval) {
			return nil
		}
		printer.makeRoom()
	}
}

func (p *recordPrinter) print(topic string, r tail.Record) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen++; p.seen <= maxLinesPerScan {
		console.PrintLine(p.out, "  %s[%d]@%d  key=%.60s  value=%.200s", topic, r.Partition, r.Offset, orNull(r.Key), orNull(r.Value))
	}
}

func (p *recordPrinter) makeRoom() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.seen > maxLinesPerScan {
		console.PrintLine(p.out, "  ... and %d more", p.seen-maxLinesPerScan)
	}
	p.seen = 0
}

func orNull(data []byte) []byte {
	if data == nil {
		return []byte("(null)")
	}
	return data
}
