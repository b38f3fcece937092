package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/penstock-connect/penstock/connectors/kafka/microbatch"
	"github.com/penstock-connect/penstock/test/rig"
)

const (
	sparkVersion = "4.3.0"
	// sweeps is how often a pass reads the topic, since once is over too soon.
	sweeps = 5
)

func librarySides(b *bench) (sides []side, err error) {
	data := b.sized(large)
	input, err := b.input(data)
	if err != nil {
		return nil, err
	}
	want := data.digest() * sweeps
	for _, c := range b.workers() {
		start := b.jobServer(c)
		if c.jvm != nil {
			start = func() (*member, error) { return b.startSpark(*c.jvm) }
		}
		sides = append(sides, b.keptSide(c, start, func(m *member) (sample, error) {
			j := b.jobOn(data, input)
			j.Sweeps, j.Client = sweeps, merged(j.Client, c.consumer, settings{"isolation.level": "read_committed"})
			done, err := m.do("/read", j)
			if err == nil && (done.Records != sweeps*data.records || done.Digest != want) {
				err = fmt.Errorf("read %d records with digest %d, want %d with %d", done.Records, done.Digest, sweeps*data.records, want)
			}
			return done.rates(), err
		}))
	}
	return sides, nil
}

func (b *bench) startSpark(jvm rig.JVM) (*member, error) {
	jars, err := rig.Maven("org.apache.spark:spark-streaming-kafka-0-10_2.13:"+sparkVersion,
		"org.apache.spark:spark-streaming_2.13:"+sparkVersion, "org.slf4j:slf4j-api:2.0.17")
	if err != nil {
		return nil, err
	}
	classes, err := compile("test/bench/java/spark", jars)
	if err != nil {
		return nil, err
	}
	// With an empty hosts file, no name is looked up on the network.
	argv := slices.Concat([]string{"java", "-Xmx" + jvm.Heap, "-Djava.net.preferIPv4Stack=true", "-Djdk.net.hosts.file=" + os.DevNull}, jvm.Flags)
	for _, name := range []string{"java.lang", "java.lang.invoke", "java.nio", "java.util", "sun.nio.ch"} {
		argv = append(argv, "--add-opens=java.base/"+name+"=ALL-UNNAMED")
	}
	return b.startServer("spark", []string{"SPARK_LOCAL_IP=127.0.0.1", "SPARK_LOCAL_HOSTNAME=127.0.0.1"},
		append(argv, "-cp", jars.With(classes).String(), "io.penstock.bench.SparkReader")...)
}

// readWithLibrary reads the topic as a program that uses microbatch would, with
// the library's and the collector's defaults.
func readWithLibrary(ctx context.Context, j job, done *outcome) error {
	for range j.Sweeps {
		reader, err := microbatch.Open(ctx, microbatch.Config{Client: j.Client, Subscription: microbatch.Topics(j.From), Interval: time.Second})
		if err != nil {
			return err
		}
		if err := errors.Join(digestBatch(ctx, reader, done), reader.Close()); err != nil {
			return err
		}
	}
	return nil
}

func digestBatch(ctx context.Context, reader *microbatch.Reader, done *outcome) error {
	batch, err := reader.Next(ctx)
	records := make([]microbatch.Record, 500)
	for err == nil {
		var chunk microbatch.Chunk
		chunk, err = batch.Read(ctx, records)
		for i := range chunk.Records {
			r := &chunk.Records[i]
			done.Digest += digest(r.Key, r.Value, r.Offset)
		}
		done.Records += len(chunk.Records)
	}
	if err == io.EOF { //nolint:errorlint // a broken connection wraps EOF
		return nil
	}
	return err
}
