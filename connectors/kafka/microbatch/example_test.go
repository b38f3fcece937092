package microbatch_test

import (
	"context"
	"fmt"
	"log"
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
