package io.penstock.test;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** The Java twin of the Go package counter. */
public class CounterSourceConnector extends SourceConnector {
    private Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public Class<? extends Task> taskClass() { return CounterTask.class; }
    @Override public void start(Map<String, String> settings) { this.settings = settings; }
    @Override public void stop() {}

    @Override
    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int maxTasks) {
        List<Map<String, String>> tasks = new ArrayList<>();
        for (int i = 0; i < maxTasks; i++) {
            Map<String, String> task = new HashMap<>(settings);
            task.put("stream", Integer.toString(i));
            tasks.add(task);
        }
        return tasks;
    }

    public static class CounterTask extends SourceTask {
        private final Map<String, Object> partition = new HashMap<>();
        private Map<String, String> settings;
        private long next;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override
        public void start(Map<String, String> settings) {
            this.settings = settings;
            partition.put("stream", (int) number("stream", 0));
            partition.put("topic", settings.get("topic"));
            Map<String, Object> stored = context.offsetStorageReader().offset(partition);
            next = stored == null ? 0 : (Long) stored.get("next");
        }

        @Override
        public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(number("interval.ms", 50));
            long end = Math.min(next + number("batch", 5), number("limit", 1_000_000_000));
            List<SourceRecord> records = new ArrayList<>();
            for (; next < end; next++) {
                records.add(new SourceRecord(partition, Map.of("next", next + 1), settings.get("topic"),
                        Schema.STRING_SCHEMA, settings.get("stream"), Schema.STRING_SCHEMA, Long.toString(next)));
            }
            return records;
        }

        private long number(String key, long otherwise) {
            return settings.containsKey(key) ? Long.parseLong(settings.get(key)) : otherwise;
        }
    }
}
