// Package rig runs real Apache Kafka, the Java Connect worker, Google's Pub/Sub
// emulator and Penstock as child processes on free loopback ports. It imports
// nothing of Penstock, and reads Kafka with an independent client, franz-go.
//
// Each component has two starters. StartX returns an error and leaves Stop to
// the caller, for TestMain and plain programs. NewX takes a test: it fails the
// test if the component does not start, stops the component when the test
// ends, and shows the end of its log if the test failed.
//
//	var kafka *rig.Kafka
//
//	func TestMain(m *testing.M) {
//		var err error
//		if kafka, err = rig.StartKafka(rig.KafkaOptions{}); err != nil {
//			log.Fatal(err)
//		}
//		os.Exit(rig.Finish(m.Run(), kafka))
//	}
//
//	func TestCopy(t *testing.T) {
//		in, out := rig.Name("in"), rig.Name("out")
//		rig.Check(t, kafka.CreateTopic(in, 3, nil))
//		rig.Check(t, kafka.Produce(&kgo.Record{Topic: in, Value: []byte("hello")}))
//
//		worker := rig.NewPenstock(t, rig.WorkerOptions{Bootstrap: kafka.Bootstrap()})
//		rig.Check(t, worker.CreateConnector("copy", map[string]string{
//			"connector.class":                  "KafkaSourceConnector",
//			"source.cluster.bootstrap.servers": kafka.Bootstrap(),
//			"topics":                           in,
//			"topic.format":                     out,
//		}))
//		rig.Check(t, worker.WaitState("copy", "RUNNING", 1))
//		records, err := kafka.WaitRecords(out, 1, rig.ReadCommitted)
//		...
//	}
//
// The rig needs a JDK (17 or later), Maven, and for the emulator the gcloud SDK
// with its pubsub-emulator component. StartPostgres and StartMongo need those
// servers installed. Jars, compiled classes and binaries are
// kept in penstock-rig under [os.UserCacheDir]. Settings, by environment:
//
//	PENSTOCK_RIG_BINARY    a built penstock, to use in place of building one
//	PENSTOCK_RIG_CLUSTERS  two running brokers' addresses, for StartPair to use
//	PENSTOCK_RIG_EMULATOR  the emulator's cloud-pubsub-emulator script
//	PENSTOCK_RIG_KEEP      if set, Stop keeps logs and data in the temp directory
//
// On Linux, children die with the program that started them. Memory and CPU
// figures are available on Linux only.
package rig
