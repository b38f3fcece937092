package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"embed"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-connect/penstock/test/rig/proxy"
)

//go:embed launcher
var launcher embed.FS

// Every broker has these listeners, all in plaintext.
const (
	clientListener     = "CLIENT"
	directListener     = "DIRECT" // for other brokers and the rig; only Fence disturbs it
	controllerListener = "CONTROLLER"
)

// KafkaOptions describes a cluster. The zero value is one plaintext broker.
type KafkaOptions struct {
	// Brokers is 1 (the default) or 3. Their IDs count from 0, and each is also a
	// controller, so three stand the loss of one.
	Brokers int
	// ClusterID is random unless it is set.
	ClusterID string
	// Properties are added to every broker's, and win over the rig's. Kafka's
	// default of creating topics on first use is left on.
	Properties map[string]string
	// BrokerProperties are added last, by broker ID.
	BrokerProperties map[int]map[string]string
	// Listeners are opened beside the plaintext one. Their key stores and JAAS
	// settings go in Properties, as "listener.name.<lower-case name>.*".
	Listeners []Listener
	// SCRAMUsers maps names to passwords, for both SCRAM mechanisms.
	SCRAMUsers map[string]string
	// Proxied advertises each broker's plaintext listener behind Broker.Proxy.
	Proxied bool
	// Fenceable lets [Kafka.Fence] cut a broker off. It needs three brokers.
	Fenceable bool
	// ClassPath is added to the brokers', for callback handlers.
	ClassPath ClassPath
	JVM       JVM
}

// Listener is an extra listener on every broker.
type Listener struct {
	Name     string // in upper case
	Protocol string // PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL
	Host     string // to advertise: 127.0.0.1 (the default) or localhost
}

// Kafka is an Apache Kafka cluster in KRaft mode. Its helpers reach the brokers
// directly, so they work whatever the proxies are doing.
type Kafka struct {
	Brokers []*Broker // by ID
	// Admin is an admin client, closed by Stop.
	Admin *kadm.Client

	options  KafkaOptions
	client   *kgo.Client
	attached string // the bootstrap address of a cluster that runs elsewhere
}

// Broker is one node of a cluster. Kill, Freeze and Thaw come from Process.
type Broker struct {
	*Process
	ID    int
	Proxy *proxy.Proxy // nil unless the cluster is Proxied

	bound, advertised map[string]string       // addresses by listener
	inner             map[string]*proxy.Proxy // by listener, in a Fenceable cluster
}

// NewKafka is StartKafka for the length of a test.
func NewKafka(t testing.TB, options KafkaOptions) *Kafka {
	t.Helper()
	k, err := StartKafka(options)
	return adopt(t, k, err)
}

// StartKafka starts a cluster, and returns when every broker serves.
func StartKafka(options KafkaOptions) (*Kafka, error) {
	// 22 letters that end in A are the base64 of 16 bytes, as a cluster ID must be.
	options.ClusterID = cmp.Or(options.ClusterID, rand.Text()[:21]+"A")
	k := &Kafka{options: options}
	if err := k.start(options); err != nil {
		k.Stop()
		return nil, err
	}
	return k, nil
}

func (k *Kafka) start(options KafkaOptions) error {
	server, err := brokerServer(options)
	if err != nil {
		return err
	}
	for id := range cmp.Or(options.Brokers, 1) {
		p, err := newProcess("broker" + strconv.Itoa(id))
		if err != nil {
			return err
		}
		b := &Broker{Process: p, ID: id, bound: map[string]string{}, advertised: map[string]string{}}
		k.Brokers = append(k.Brokers, b)
		if err := b.takeAddresses(options); err != nil {
			return err
		}
	}
	var archiveClasses func() error
	for _, b := range k.Brokers {
		if err := WriteProperties(filepath.Join(b.dir, "server.properties"), k.properties(b, options)); err != nil {
			return err
		}
		if archiveClasses, err = server.launch(b.Process); err != nil {
			return err
		}
	}
	for _, b := range k.Brokers {
		if err := b.await(func() error { return b.serves(len(k.Brokers)) }); err != nil {
			return err
		}
	}
	if err := k.openSharedClient(); err != nil {
		return err
	}
	return archiveClasses()
}

func brokerServer(options KafkaOptions) (javaServer, error) {
	classPath, err := KafkaClassPath()
	if err != nil {
		return javaServer{}, err
	}
	classes, err := compile(launcher, classPath)
	args := []string{"server.properties", "--cluster-id", options.ClusterID}
	for name, password := range options.SCRAMUsers {
		for _, mechanism := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
			args = append(args, "--add-scram", fmt.Sprintf("%s=[name=%s,password=%s]", mechanism, name, password))
		}
	}
	return javaServer{"FormatAndRun", args, classPath, options.ClassPath.With(classes), options.JVM, "WARN"}, err
}

func (b *Broker) takeAddresses(options KafkaOptions) error {
	for _, l := range allListeners(options) {
		addr, err := FreeAddr()
		if err != nil {
			return err
		}
		host, port, _ := net.SplitHostPort(addr)
		b.bound[l.Name], b.advertised[l.Name] = addr, net.JoinHostPort(cmp.Or(l.Host, host), port)
	}
	if options.Fenceable {
		if err := b.proxyInnerListeners(); err != nil {
			return err
		}
	}
	if !options.Proxied {
		return nil
	}
	addr, err := FreeAddr()
	if err != nil {
		return err
	}
	b.advertised[clientListener] = addr
	b.Proxy, err = proxy.StartAt(addr, b.bound[clientListener])
	return err
}

func allListeners(options KafkaOptions) []Listener {
	return append([]Listener{
		{Name: clientListener, Protocol: "PLAINTEXT"},
		{Name: directListener, Protocol: "PLAINTEXT"},
		{Name: controllerListener, Protocol: "PLAINTEXT"},
	}, options.Listeners...)
}

func (k *Kafka) properties(b *Broker, options KafkaOptions) map[string]string {
	var voters, bound, advertised, protocols []string
	for _, peer := range k.Brokers {
		voters = append(voters, fmt.Sprintf("%d@%s", peer.ID, peer.advertised[controllerListener]))
	}
	for _, l := range allListeners(options) {
		bound = append(bound, l.Name+"://"+b.bound[l.Name])
		advertised = append(advertised, l.Name+"://"+b.advertised[l.Name])
		protocols = append(protocols, l.Name+":"+l.Protocol)
	}
	replicas := strconv.Itoa(k.replicas())
	properties := map[string]string{
		"process.roles":                  "broker,controller",
		"node.id":                        strconv.Itoa(b.ID),
		"log.dirs":                       filepath.Join(b.dir, "data"),
		"controller.quorum.voters":       strings.Join(voters, ","),
		"controller.listener.names":      controllerListener,
		"inter.broker.listener.name":     directListener,
		"listeners":                      strings.Join(bound, ","),
		"advertised.listeners":           strings.Join(advertised, ","),
		"listener.security.protocol.map": strings.Join(protocols, ","),

		"default.replication.factor":               replicas,
		"offsets.topic.replication.factor":         replicas,
		"transaction.state.log.replication.factor": replicas,
		"transaction.state.log.min.isr":            strconv.Itoa(min(2, len(k.Brokers))),
		"offsets.topic.num.partitions":             "2",
		"transaction.state.log.num.partitions":     "2",

		"group.initial.rebalance.delay.ms": "0",
		"group.min.session.timeout.ms":     "500",
		"broker.heartbeat.interval.ms":     "1000",
		"broker.session.timeout.ms":        "6000",
		"num.network.threads":              "2",
		"num.io.threads":                   "4",
		"log.cleaner.dedupe.buffer.size":   "8388608",
		"log.index.size.max.bytes":         "1048576",
	}
	maps.Copy(properties, options.Properties)
	maps.Copy(properties, options.BrokerProperties[b.ID])
	return properties
}

func (k *Kafka) replicas() int { return max(1, min(3, len(k.Brokers))) }

// Bootstrap is the value for bootstrap.servers. It leads through the proxies of
// a Proxied cluster.
func (k *Kafka) Bootstrap() string { return k.ListenerBootstrap(clientListener) }

// DirectBootstrap is like Bootstrap, but never leads through a Broker.Proxy.
func (k *Kafka) DirectBootstrap() string { return k.ListenerBootstrap(directListener) }

// ListenerBootstrap is the value for bootstrap.servers on the named Listener.
func (k *Kafka) ListenerBootstrap(name string) string {
	if k.attached != "" {
		return k.attached
	}
	var addrs []string
	for _, b := range k.Brokers {
		addrs = append(addrs, b.advertised[name])
	}
	return strings.Join(addrs, ",")
}

// Stop kills the brokers and removes their data.
func (k *Kafka) Stop() {
	if k.client != nil {
		k.client.Close()
	}
	for _, b := range k.Brokers {
		if b.Proxy != nil {
			b.Proxy.Stop()
		}
		for _, p := range b.inner {
			p.Stop()
		}
		b.Process.Stop()
	}
}

// Tail returns the end of each broker's log.
func (k *Kafka) Tail() string {
	var tails []string
	for _, b := range k.Brokers {
		tails = append(tails, b.Tail())
	}
	return strings.Join(tails, "\n")
}

// Stop shuts the broker down in good order and keeps its data for Start.
func (b *Broker) Stop() error {
	_, err := b.Term()
	return err
}

// Start runs a stopped or killed broker again, and returns when it serves. It
// needs a quorum, so start two of three concurrently.
func (b *Broker) Start() error {
	if err := b.launch(); err != nil {
		return err
	}
	return b.await(func() error { return b.serves(1) })
}

// serves checks that the broker lists itself among at least n live ones.
func (b *Broker) serves(n int) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(b.bound[directListener]), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return err
	}
	for _, live := range metadata.Brokers {
		if int(live.NodeID) == b.ID && len(metadata.Brokers) >= n {
			return nil
		}
	}
	return fmt.Errorf("the live brokers are %v", metadata.Brokers.NodeIDs())
}
