// Package dev is the dev command: a worker with stand-ins for Kafka and Pub/Sub.
// It is a package of its own so that a binary links the stand-ins only if it asks.
package dev

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-connect/penstock/cmd/penstock/internal/console"
	"github.com/penstock-connect/penstock/cmd/penstock/internal/service"
	"github.com/penstock-connect/penstock/internal/conffile"
	"github.com/penstock-connect/penstock/internal/signal"
	"github.com/penstock-connect/penstock/internal/standin"
	"github.com/penstock-connect/penstock/internal/standin/pubsubfake"
	"github.com/penstock-connect/penstock/internal/standin/registryfake"
	"github.com/penstock-connect/penstock/runtime"
)

const (
	devGroup   = "penstock-dev"
	devProject = "demo"
	// Each of these names a Pub/Sub topic and its subscription.
	demoFeed, ordersFeed, outFeed = "demo", "orders", "orders-out"
	sampleInterval                = 2 * time.Second
)

type devFlags struct {
	listen                string
	kafkaPort, pubsubPort uint16
	registryPort          uint16
	registryPortIsSet     bool
	noDemo                bool
	log                   console.LogFlags
}

// Command goes in the Commands of package cli's Options.
func Command(options runtime.Options) *cobra.Command {
	var flags devFlags
	command := &cobra.Command{
		Use:   "dev",
		Short: "Try Penstock, with stand-ins for Kafka and Pub/Sub",
		Long: `Run a worker and stand-ins for Kafka, Pub/Sub and a schema registry in one process
on loopback, with a demo connector and a trickle of messages. It prints curl lines
to paste, and records as they reach Kafka.

Nothing is kept after it stops, and no file or CONNECT_ variable is read.
A port of 0 picks a free one.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			l, err := flags.log.Open(command.ErrOrStderr())
			if err != nil {
				return err
			}
			_, port, _ := net.SplitHostPort(flags.listen)
			if _, err := strconv.ParseUint(port, 10, 16); err != nil {
				return console.UsageError("--listen is %q: use HOST:PORT, as in 127.0.0.1:8083", flags.listen)
			}
			flags.registryPortIsSet = command.Flags().Changed("registry-port")
			return run(command.Context(), options, flags, l, command.OutOrStdout())
		},
	}
	command.Flags().StringVar(&flags.listen, "listen", "127.0.0.1:8083", "`HOST:PORT` of the REST API")
	command.Flags().Uint16Var(&flags.kafkaPort, "kafka-port", 9092, "`port` of the Kafka stand-in")
	command.Flags().Uint16Var(&flags.pubsubPort, "pubsub-port", 8085, "`port` of the Pub/Sub stand-in")
	command.Flags().Uint16Var(&flags.registryPort, "registry-port", 8081, "`port` of the schema registry stand-in; a free one if the default is taken")
	command.Flags().BoolVar(&flags.noDemo, "no-demo", false, "start with no connector and no sample messages")
	flags.log.Register(command, "warn")
	return command
}

// playground is what dev has started.
type playground struct {
	service  service.Service
	kafka    *standin.Kafka
	pubsub   *pubsubfake.Server
	registry *registryfake.Server
}

func run(ctx context.Context, options runtime.Options, flags devFlags, l console.Logging, out io.Writer) (err error) {
	var p playground
	if p.kafka, err = standin.StartKafka(standin.KafkaOptions{Port: int(flags.kafkaPort)}); err != nil {
		return fmt.Errorf("cannot start the Kafka stand-in: %w. Choose another port with --kafka-port", err)
	}
	defer p.kafka.Close()
	if p.pubsub, err = pubsubfake.Start(int(flags.pubsubPort)); err != nil {
		return fmt.Errorf("cannot start the Pub/Sub stand-in: %w. Choose another port with --pubsub-port", err)
	}
	defer p.pubsub.Close()
	if p.registry, err = registryfake.Start(int(flags.registryPort)); err != nil && !flags.registryPortIsSet {
		p.registry, err = registryfake.Start(0) // most uses of dev need no registry
	}
	if err != nil {
		return fmt.Errorf("cannot start the schema registry stand-in: %w. Choose another port with --registry-port", err)
	}
	defer p.registry.Close()
	// This leads every Pub/Sub connector to the stand-in, unless it names another endpoint.
	if err := os.Setenv("PUBSUB_EMULATOR_HOST", p.pubsub.Addr()); err != nil {
		return err
	}
	s, err := service.ParseSettings(conffile.File{Values: map[string]string{
		"bootstrap.servers": p.kafka.Addr(),

		"config.storage.replication.factor": "1",
		"offset.storage.replication.factor": "1",
		"status.storage.replication.factor": "1",

		"group.id":                 devGroup,
		"listeners":                "http://" + flags.listen,
		"offset.flush.interval.ms": "1000",
		"rest.records.enable":      "true",
	}})
	if err != nil {
		return err
	}
	if p.service, err = service.Listen(s, options, l); err != nil {
		return fmt.Errorf("%w. Choose another address with --listen", err)
	}
	return p.service.Run(ctx, func(ctx context.Context) error { return p.play(ctx, !flags.noDemo, out) })
}

func (p playground) play(ctx context.Context, withDemo bool, out io.Writer) error {
	p.createFeed(ordersFeed)
	p.createFeed(outFeed)
	// The guide's copy may be created before the first order has made this topic.
	if err := p.kafka.CreateTopic(ordersFeed, 1, nil); err != nil {
		return err
	}
	select {
	case <-p.service.Worker.Ready():
	case <-ctx.Done():
		return nil
	}
	if withDemo {
		if err := p.startDemo(ctx); err != nil {
			return err
		}
	}
	addresses := strings.NewReplacer("$API", p.service.Server.AdvertisedURL(), "$KAFKA", p.kafka.Addr(), "$PUBSUB", p.pubsub.Addr(),
		"$REGISTRY", p.registry.URL())
	if _, err := addresses.WriteString(out, devGuide); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return printRecords(ctx, p.kafka.Addr(), out) })
	if withDemo {
		group.Go(func() error { return p.publishSamples(ctx) })
	}
	return group.Wait()
}

func (p playground) createFeed(name string) {
	p.pubsub.CreateSubscription(devProject, name, name, pubsubfake.SubscriptionOptions{})
}

func (p playground) startDemo(ctx context.Context) error {
	p.createFeed(demoFeed)
	return p.service.Apply(ctx, conffile.Connector{Name: "demo", File: conffile.File{Values: map[string]string{
		service.ClassKey: "PubSubPullSourceConnector",
		"project":        devProject,
		"subscription":   demoFeed,
		"topic":          demoFeed,
		"key.attribute":  "sensor",
	}}})
}

func (p playground) publishSamples(ctx context.Context) error {
	for n := 1; ; n++ {
		_, err := p.pubsub.Publish(devProject, demoFeed, pubsubfake.Message{
			Data:       fmt.Appendf(nil, `{"reading":%d,"flow":%d}`, n, 40+n*7%13),
			Attributes: map[string]string{"sensor": "gate-" + strconv.Itoa(1+n%3)},
		})
		if err != nil {
			return err
		}
		if !signal.Sleep(ctx, sampleInterval) {
			return nil
		}
	}
}

const devGuide = `Penstock is running. Ctrl-C stops it, and nothing is kept.

  REST API          $API
  Status page       $API/ui
  Kafka stand-in    $KAFKA
  Pub/Sub stand-in  $PUBSUB
  Registry stand-in $REGISTRY

Create a connector for the subscription "orders", and publish to it:
  curl $API/connectors -H 'Content-Type: application/json' -d '{"name":"orders","config":{"connector.class":"PubSubPullSourceConnector","project":"demo","subscription":"orders","topic":"orders"}}'
  curl http://$PUBSUB/v1/projects/demo/topics/orders:publish -H 'Content-Type: application/json' -d '{"messages":[{"data":"aGVsbG8="}]}'

See its status, pause it and resume it:
  curl $API/connectors/orders/status
  curl -X PUT $API/connectors/orders/pause
  curl -X PUT $API/connectors/orders/resume

Copy the Kafka topic "orders" to "orders-copy":
  curl $API/connectors -H 'Content-Type: application/json' -d '{"name":"copy","config":{"connector.class":"KafkaSourceConnector","source.cluster.bootstrap.servers":"$KAFKA","topics":"orders","topic.format":"${topic}-copy"}}'

Send the Kafka topic "orders" to the Pub/Sub topic "orders-out", and pull from it:
  curl $API/connectors -H 'Content-Type: application/json' -d '{"name":"orders-out","config":{"connector.class":"PubSubSinkConnector","project":"demo","pubsub.topic":"orders-out","topics":"orders"}}'
  curl http://$PUBSUB/v1/projects/demo/subscriptions/orders-out:pull -H 'Content-Type: application/json' -d '{"maxMessages":10}'

Records, as they reach Kafka:
`
