package steps;

import java.util.Collection;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.metrics.Gauge;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.errors.RetriableException;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** A sink that is busy at first, and then reports each record that starts with "b". */
public class Picky extends SinkConnector {
    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public void start(Map<String, String> settings) {}
    @Override public Class<? extends Task> taskClass() { return Putter.class; }
    @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(Map.of("measure", "")); }
    @Override public void stop() {}

    /** The task. */
    public static class Putter extends SinkTask {
        private boolean busy = true;

        @Override public String version() { return "1"; }
        @Override public void stop() {}

        @Override public void start(Map<String, String> settings) {
            if (settings.containsKey("measure")) {
                var metrics = context.pluginMetrics();
                metrics.addMetric(metrics.metricName("answer", "", new LinkedHashMap<>()), (Gauge<Integer>) (config, now) -> 42);
            }
        }

        @Override public void put(Collection<SinkRecord> records) {
            if (busy && !records.isEmpty()) {
                busy = false;
                context.timeout(50);
                throw new RetriableException("busy");
            }
            for (SinkRecord record : records) {
                if (record.value().toString().startsWith("b")) {
                    context.errantRecordReporter().report(record, new DataException("not to my taste"));
                }
            }
        }
    }
}
