// Command outside prints the keys of a topic's next batch, and commits it.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

func main() {
	if err := run(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func run(brokers, topic string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	reader, err := microbatch.Open(ctx, microbatch.Config{
		Client:              map[string]string{"bootstrap.servers": brokers},
		Subscription:        microbatch.Topics(topic),
		Group:               topic,
		Interval:            time.Second,
		MaxRatePerPartition: 2,
		Retries:             30,
	})
	if err != nil {
		return err
	}
	defer reader.Close()
	batch, err := reader.Next(ctx)
	if err != nil {
		return err
	}
	for record, err := range batch.Records(ctx) {
		if err != nil {
			return err
		}
		fmt.Printf("%s ", record.Key)
	}
	return batch.Commit(ctx)
}
