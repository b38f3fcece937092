package io.penstock.bench;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.HashMap;
import java.util.Iterator;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.zip.CRC32C;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaRDD;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.streaming.Durations;
import org.apache.spark.streaming.api.java.JavaStreamingContext;
import org.apache.spark.streaming.kafka010.ConsumerStrategies;
import org.apache.spark.streaming.kafka010.KafkaUtils;
import org.apache.spark.streaming.kafka010.LocationStrategies;

/** Serves the benchmark's reading jobs with Spark's Kafka DStream, in local mode on loopback. */
public final class SparkReader {
    private static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) throws Exception {
        JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("bench").setMaster("local[*]")
                .set("spark.driver.host", "127.0.0.1").set("spark.driver.bindAddress", "127.0.0.1")
                .set("spark.ui.enabled", "false").set("spark.local.dir", "."));
        spark.setLogLevel("WARN");
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0].split(":")[1])), 0);
        server.createContext("/health", exchange -> {
            exchange.sendResponseHeaders(200, -1);
            exchange.close();
        });
        server.createContext("/read", exchange -> {
            try (exchange) {
                byte[] reply = JSON.writeValueAsBytes(read(spark, JSON.readTree(exchange.getRequestBody())));
                exchange.sendResponseHeaders(200, reply.length);
                exchange.getResponseBody().write(reply);
            } catch (RuntimeException e) {
                e.printStackTrace();
            }
        });
        server.start();
    }

    /** Starts a stream whose first batch is the whole topic, and measures that batch alone. */
    private static Map<String, Long> read(JavaSparkContext spark, JsonNode job) {
        Map<String, Object> client = new HashMap<>(Map.of("group.id", "spark-reader",
                "key.deserializer", ByteArrayDeserializer.class, "value.deserializer", ByteArrayDeserializer.class));
        job.get("Client").properties().forEach(setting -> client.put(setting.getKey(), setting.getValue().asText()));
        // Spark takes this as an Integer only, and turns -1 (the system's choice) into 64 KiB.
        client.computeIfPresent("receive.buffer.bytes", (key, value) -> 4 << 20);
        Map<TopicPartition, Long> starts = new HashMap<>();
        for (int i = 0; i < job.get("Partitions").asInt(); i++) {
            starts.put(new TopicPartition(job.get("From").asText(), i), 0L);
        }
        CompletableFuture<Map<String, Long>> result = new CompletableFuture<>();
        AtomicBoolean taken = new AtomicBoolean();
        JavaStreamingContext streaming = new JavaStreamingContext(spark, Durations.milliseconds(500));
        KafkaUtils.<byte[], byte[]>createDirectStream(streaming, LocationStrategies.PreferConsistent(),
                ConsumerStrategies.<byte[], byte[]>Assign(starts.keySet(), client, starts)).foreachRDD(batch -> {
                    if (!taken.getAndSet(true)) {
                        result.completeAsync(() -> measure(batch, job.get("Sweeps").asInt())).join();
                    }
                });
        streaming.start();
        try {
            return result.join();
        } finally {
            streaming.stop(false);
        }
    }

    private static Map<String, Long> measure(JavaRDD<ConsumerRecord<byte[], byte[]>> batch, int sweeps) {
        long cpu = cpuNanos(), began = System.nanoTime(), records = 0, digest = 0;
        for (int i = 0; i < sweeps; i++) {
            for (long[] part : batch.mapPartitions(SparkReader::digest).collect()) {
                records += part[0];
                digest += part[1];
            }
        }
        return Map.of("Records", records, "Digest", digest, "CPU", cpuNanos() - cpu, "Wall", System.nanoTime() - began);
    }

    private static long cpuNanos() { return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos(); }

    /** Counts a partition's records and sums their digests, as the Go side does. */
    private static Iterator<long[]> digest(Iterator<ConsumerRecord<byte[], byte[]>> records) {
        long[] part = new long[2];
        CRC32C crc = new CRC32C();
        records.forEachRemaining(record -> {
            crc.reset();
            crc.update(record.key());
            crc.update(record.value());
            part[0]++;
            part[1] += crc.getValue() * (record.offset() + 1);
        });
        return List.of(part).iterator();
    }
}
