package connect_test

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/penstock-connect/penstock/connect"
)

func ExampleParse() {
	var url string
	var every time.Duration
	declare := func(c *connect.Config) {
		c.String(&url, "url", "The feed to read.").Required()
		c.Seconds(&every, "interval.sec", "How often to look.").Default("60").AtLeast(1)
	}

	report := connect.Parse(declare, map[string]string{"url": "https://example.com/feed"}, nil)
	fmt.Println(url, every, report.Err())

	report = connect.Parse(declare, map[string]string{"uri": "https://example.com/feed", "interval.sec": "0"}, nil)
	fmt.Println(report.Err())
	fmt.Println(report.Warnings[0])
	// Output:
	// https://example.com/feed 1m0s <nil>
	// Missing required configuration "url". The feed to read.
	// Invalid value "0" for configuration interval.sec: use 1 or more
	// "uri" is not a setting and has no effect: did you mean url?
}

func ExampleConfig_Check() {
	var least, most int
	report := connect.Parse(func(c *connect.Config) {
		c.Int(&least, "batch.min", "Fewest records in a batch.").Default("1")
		c.Int(&most, "batch.max", "Most records in a batch.").Default("100")
		c.Check(func() error {
			if least > most {
				return connect.Fault(errors.New("batch.min exceeds batch.max: lower it"), "batch.min", "batch.max")
			}
			return nil
		}, "batch.min", "batch.max")
	}, map[string]string{"batch.min": "500"}, nil)

	for _, p := range report.Problems {
		fmt.Printf("%s: %s\n", p.Key, p.Message)
	}
	// Output:
	// batch.min: batch.min exceeds batch.max: lower it
	// batch.max: batch.min exceeds batch.max: lower it
}

func ExampleConfig_Under() {
	var primary, standby string
	server := func(host *string) func(*connect.Config) {
		return func(c *connect.Config) { c.String(host, "host", "Where the server is.").Default("localhost") }
	}
	connect.Parse(func(c *connect.Config) {
		c.Under("primary.", server(&primary))
		c.Under("standby.", server(&standby))
	}, map[string]string{"standby.host": "db2"}, nil)

	fmt.Println(primary, standby)
	// Output: localhost db2
}

func ExampleRetriable() {
	err := fmt.Errorf("reading the feed: %w", connect.Retriable(io.ErrUnexpectedEOF))
	fmt.Println(err)
	fmt.Println(connect.IsRetriable(err), errors.Is(err, io.ErrUnexpectedEOF))
	fmt.Println(connect.IsRetriable(io.ErrUnexpectedEOF), connect.Retriable(nil))
	// Output:
	// reading the feed: unexpected EOF
	// true true
	// false <nil>
}

func ExamplePartition() {
	file := &connect.Partition{
		Key:    connect.Fields{{Name: "file", Value: "orders.log"}},
		Offset: func(p connect.Position) connect.Fields { return connect.Fields{{Name: "next_line", Value: p.Index}} },
	}
	record := connect.Record{
		Topic: "orders", Value: connect.Text("line 41"), Position: connect.Position{Partition: file, Index: 42},
	}

	// What the worker stores once Kafka has confirmed the record:
	fmt.Println(file.Key.Get("file"), file.Offset(record.Position).Get("next_line"))
	// Output: orders.log 42
}
