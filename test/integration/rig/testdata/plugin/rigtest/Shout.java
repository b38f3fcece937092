package rigtest;

import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A source whose task writes one record, and a main class that prints Kafka's version. */
public class Shout extends SourceConnector {
    private Map<String, String> config;

    public static void main(String[] args) {
        System.out.print(new org.apache.kafka.connect.json.JsonConverter().version());
    }

    @Override public String version() { return "1"; }
    @Override public void start(Map<String, String> config) { this.config = config; }
    @Override public Class<? extends Task> taskClass() { return Once.class; }
    @Override public List<Map<String, String>> taskConfigs(int maxTasks) { return List.of(config); }
    @Override public void stop() { }
    @Override public ConfigDef config() { return new ConfigDef(); }

    public static class Once extends SourceTask {
        private List<SourceRecord> unsent;

        @Override public String version() { return "1"; }
        @Override public void stop() { }

        @Override public void start(Map<String, String> config) {
            unsent = List.of(new SourceRecord(null, null, config.get("topic"), Schema.STRING_SCHEMA, "hello"));
        }

        @Override public List<SourceRecord> poll() throws InterruptedException {
            Thread.sleep(100);
            List<SourceRecord> records = unsent;
            unsent = null;
            return records;
        }
    }
}
