package probe;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigDef.Importance;
import org.apache.kafka.common.config.ConfigDef.Type;
import org.apache.kafka.connect.connector.ConnectorContext;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.source.ConnectorTransactionBoundaries;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;

/** A source that counts, and records how the worker calls it. */
public final class ProbeSource extends SourceConnector {
    private final Calls calls = new Calls("source-connector");
    private Map<String, String> settings;

    @Override
    public String version() {
        return "1";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef()
                .define("folder", Type.STRING, Importance.HIGH, "Where calls are recorded.")
                .define("topic", Type.STRING, Importance.HIGH, "Where the numbers go.")
                .define("records", Type.LONG, Importance.HIGH, "How far to count.")
                .define("token", Type.STRING, "", Importance.LOW, "Handed to the task inside a URL.");
    }

    @Override
    public void initialize(ConnectorContext context) {
        super.initialize(context);
        calls.add("initialize");
    }

    @Override
    public void start(Map<String, String> settings) {
        this.settings = settings;
        calls.start(settings);
    }

    @Override
    public Class<? extends Task> taskClass() {
        calls.add("taskClass");
        return ProbeSourceTask.class;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int maxTasks) {
        calls.add("taskConfigs " + maxTasks);
        Map<String, String> task = new HashMap<>();
        for (String key : List.of("folder", "topic", "records")) {
            task.put(key, settings.get(key));
        }
        task.put("url", "probe://" + settings.getOrDefault("token", "") + "@database");
        return List.of(task);
    }

    @Override
    public ExactlyOnceSupport exactlyOnceSupport(Map<String, String> settings) {
        return ExactlyOnceSupport.SUPPORTED;
    }

    @Override
    public ConnectorTransactionBoundaries canDefineTransactionBoundaries(Map<String, String> settings) {
        return ConnectorTransactionBoundaries.SUPPORTED;
    }

    @Override
    public void stop() {
        calls.add("stop");
    }
}
