package microbatch_test

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
)

func Example() {
	ctx := context.Background()
	reader, err := microbatch.Open(ctx, microbatch.Config{
		Client:       map[string]string{"bootstrap.servers": brokers},
		Subscription: microbatch.Topics("orders"),
		Group:        "billing",
		Interval:     time.Second,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()

	batch, err := reader.Next(ctx) // a real program loops here
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(batch.Ranges())
	for record, err := range batch.Records(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%d %s\n", record.Offset, record.Value)
	}
	if err := batch.Commit(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// [{{orders 0} 0 2}]
	// 0 tea
	// 1 cake
}

// With backpressure, each batch is sized by how fast the earlier ones were
// done. The commit need not hold up the next one.
func ExampleBatch_CommitAsync() {
	ctx := context.Background()
	backpressure := microbatch.DefaultBackpressure()
	backpressure.InitialRate = 1000
	reader, err := microbatch.Open(ctx, microbatch.Config{
		Client:       map[string]string{"bootstrap.servers": brokers},
		Subscription: microbatch.Topics("orders"),
		Group:        "shipping",
		Interval:     time.Second,
		Backpressure: backpressure,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()

	batch, err := reader.Next(ctx)
	if err != nil {
		log.Fatal(err)
	}
	for record, err := range batch.Records(ctx) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s\n", record.Value)
	}
	committed := make(chan error, 1)
	batch.CommitAsync(func(err error) { committed <- err })
	fmt.Println(<-committed) // a real program goes on to the next batch
	// Output:
	// tea
	// cake
	// <nil>
}

func ExamplePattern() {
	reader, err := microbatch.Open(context.Background(), microbatch.Config{
		Client:       map[string]string{"bootstrap.servers": brokers},
		Subscription: microbatch.Pattern(regexp.MustCompile(`^orders(-eu|-us)?$`).MatchString),
	})
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()

	for _, partition := range reader.Stats().Partitions {
		fmt.Println(partition.Topic, partition.Partition)
	}
	// Output: orders 0
}
