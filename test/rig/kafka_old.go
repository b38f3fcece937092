package rig

import (
	"crypto/rand"
	"embed"
	"fmt"
	"maps"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/mod/semver"
)

//go:embed launcher-zookeeper
var zooKeeperLauncher embed.FS

// OldKafka is one broker of a release before 4.0. From 3.3 it runs in KRaft
// mode; before that it has a ZooKeeper server in its JVM.
type OldKafka struct {
	Kafka   *Kafka
	version string
	jars    ClassPath
}

// NewOldKafka starts a broker of that version for the length of a test. The
// properties win over the rig's.
func NewOldKafka(t testing.TB, version string, properties map[string]string) *OldKafka {
	t.Helper()
	old := &OldKafka{Kafka: &Kafka{}, version: version}
	Cleanup(t, old.Kafka)
	Check(t, old.start(KafkaOptions{Properties: properties}))
	return old
}

func (o *OldKafka) before(version string) bool { return semver.Compare("v"+o.version, "v"+version) < 0 }

func (o *OldKafka) start(options KafkaOptions) (err error) {
	if o.jars, err = Maven(o.artifacts()...); err != nil {
		return err
	}
	p, err := newProcess("broker-" + o.version)
	if err != nil {
		return err
	}
	k, b := o.Kafka, &Broker{Process: p, bound: map[string]string{}, advertised: map[string]string{}}
	k.Brokers = []*Broker{b}
	if err := b.takeAddresses(options); err != nil {
		return err
	}
	properties := k.properties(b, options)
	dropListener(properties, "advertised.listeners", controllerListener)
	prepare := o.prepareKRaft
	if o.before("3.3") {
		prepare = o.prepareZooKeeper
	}
	server, err := prepare(b, properties)
	if err != nil {
		return err
	}
	if err := WriteProperties(filepath.Join(b.dir, "server.properties"), properties); err != nil {
		return err
	}
	// The classes are not archived, since CI starts each old release only once.
	if _, err := server.launch(p); err != nil {
		return err
	}
	if err := b.await(func() error { return b.serves(1) }); err != nil {
		return err
	}
	return k.openSharedClient()
}

func (o *OldKafka) artifacts() []string {
	artifacts := []string{"org.apache.kafka:kafka_2.13:" + o.version}
	if o.before("2.4") {
		// These releases came with ZooKeeper 3.4, whose client cannot connect on Java 14 or later.
		artifacts = []string{"org.apache.kafka:kafka_2.12:" + o.version, "org.apache.zookeeper:zookeeper:3.5.9", "commons-cli:commons-cli:1.4"}
	}
	for _, name := range []string{"log4j-slf4j-impl", "log4j-1.2-api", "log4j-core"} {
		artifacts = append(artifacts, "org.apache.logging.log4j:"+name+":"+log4jVersion)
	}
	return artifacts
}

// prepareKRaft formats the broker's storage, which in these releases takes one file.
func (o *OldKafka) prepareKRaft(_ *Broker, properties map[string]string) (javaServer, error) {
	server := javaServer{mainClass: "kafka.Kafka", args: []string{"server.properties"}, jars: o.jars, logLevel: "WARN"}
	return server, WriteProperties(filepath.Join(properties["log.dirs"], "meta.properties"),
		map[string]string{"version": "1", "node.id": "0", "cluster.id": rand.Text()[:21] + "A"})
}

// prepareZooKeeper gives ZooKeeper the address that a KRaft controller would have.
func (o *OldKafka) prepareZooKeeper(b *Broker, properties map[string]string) (javaServer, error) {
	for _, key := range []string{"process.roles", "node.id", "controller.quorum.voters", "controller.listener.names"} {
		delete(properties, key)
	}
	dropListener(properties, "listeners", controllerListener)
	maps.Copy(properties, map[string]string{
		"broker.id":                       "0",
		"zookeeper.connect":               b.bound[controllerListener],
		"zookeeper.connection.timeout.ms": "120000",
		"zookeeper.session.timeout.ms":    "60000",
	})
	classes, err := compile(zooKeeperLauncher, o.jars)
	if err != nil {
		return javaServer{}, err
	}
	server := javaServer{
		mainClass: "WithZooKeeper", args: []string{"zookeeper.properties", "server.properties"}, jars: o.jars, extra: ClassPath{classes},
		jvm: JVM{Flags: []string{"-Dzookeeper.jmx.log4j.disable=true"}}, logLevel: "WARN",
	}
	host, port, _ := net.SplitHostPort(b.bound[controllerListener])
	return server, WriteProperties(filepath.Join(b.dir, "zookeeper.properties"), map[string]string{
		"dataDir": filepath.Join(b.dir, "zookeeper"), "clientPortAddress": host, "clientPort": port,
		"admin.enableServer": "false", "forceSync": "no", "preAllocSize": "1024",
	})
}

func dropListener(properties map[string]string, key, name string) {
	listeners := slices.DeleteFunc(strings.Split(properties[key], ","), func(l string) bool { return strings.HasPrefix(l, name+"://") })
	properties[key] = strings.Join(listeners, ",")
}

// BeginReassignment starts to move partition 0 of a topic to a broker that
// never comes, so that the move stays under way. It needs ZooKeeper.
func (o *OldKafka) BeginReassignment(topic string) error {
	plan := fmt.Sprintf(`{"version":1,"partitions":[{"topic":%q,"partition":0,"replicas":[0,1]}]}`, topic)
	_, err := RunJava(o.jars, "org.apache.zookeeper.ZooKeeperMain",
		"-server", o.Kafka.Brokers[0].bound[controllerListener], "create", "/admin/reassign_partitions", plan)
	return err
}
