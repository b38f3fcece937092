package io.penstock.bench;

import com.fasterxml.jackson.databind.ObjectMapper;
import com.sun.net.httpserver.HttpServer;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.transforms.Transformation;

/** Serves the benchmark's jobs that put values through converters and transforms, with no Kafka. */
public final class StepRunner {
    private static final ObjectMapper JSON = new ObjectMapper();
    private static final String TOPIC = "events";

    record Plugin(String name, Map<String, String> settings) {
        Object create() throws ReflectiveOperationException { return Class.forName(name).getConstructor().newInstance(); }

        Converter converter() throws ReflectiveOperationException {
            Converter converter = (Converter) create();
            converter.configure(settings, false);
            return converter;
        }
    }

    record Steps(Plugin reader, List<Plugin> transforms, Plugin writer, byte[][] inputs, boolean readOnce) {}

    public static void main(String[] args) throws Exception {
        HttpServer server = HttpServer.create(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0].split(":")[1])), 0);
        server.createContext("/health", exchange -> {
            exchange.sendResponseHeaders(200, -1);
            exchange.close();
        });
        server.createContext("/steps", exchange -> {
            try (exchange) {
                var job = JSON.readTree(exchange.getRequestBody());
                byte[] reply = JSON.writeValueAsBytes(run(JSON.treeToValue(job.get("Steps"), Steps.class), job.get("Records").asInt()));
                exchange.sendResponseHeaders(200, reply.length);
                exchange.getResponseBody().write(reply);
            } catch (Exception e) {
                e.printStackTrace();
            }
        });
        server.start();
    }

    @SuppressWarnings("unchecked")
    private static Map<String, Object> run(Steps steps, int records) throws ReflectiveOperationException {
        Converter reader = steps.reader().converter(), writer = steps.writer().converter();
        List<Transformation<SourceRecord>> transforms = new ArrayList<>();
        for (Plugin plugin : steps.transforms()) {
            var transform = (Transformation<SourceRecord>) plugin.create();
            transform.configure(plugin.settings());
            transforms.add(transform);
        }
        byte[][] inputs = steps.inputs(), outputs = new byte[inputs.length][];
        SchemaAndValue[] kept = new SchemaAndValue[inputs.length];
        for (int i = 0; steps.readOnce() && i < inputs.length; i++) kept[i] = reader.toConnectData(TOPIC, inputs[i]);
        long cpu = cpuNanos(), began = System.nanoTime();
        for (int n = 0; n < records; n++) {
            SchemaAndValue read = steps.readOnce() ? kept[n % inputs.length] : reader.toConnectData(TOPIC, inputs[n % inputs.length]);
            SourceRecord record = new SourceRecord(null, null, TOPIC, read.schema(), read.value());
            for (var transform : transforms) record = transform.apply(record);
            outputs[n % inputs.length] = writer.fromConnectData(TOPIC, record.valueSchema(), record.value());
        }
        return Map.of("Records", records, "CPU", cpuNanos() - cpu, "Wall", System.nanoTime() - began, "Outputs", outputs);
    }

    private static long cpuNanos() { return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos(); }
}
