package probe;

import java.util.List;
import java.util.Map;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigDef.Importance;
import org.apache.kafka.common.config.ConfigDef.Type;
import org.apache.kafka.connect.connector.ConnectorContext;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkConnector;

/** A sink that only records how the worker calls it. */
public final class ProbeSink extends SinkConnector {
    private final Calls calls = new Calls("sink-connector");
    private String folder;

    @Override
    public String version() {
        return "1";
    }

    @Override
    public ConfigDef config() {
        return new ConfigDef()
                .define("folder", Type.STRING, Importance.HIGH, "Where calls are recorded.");
    }

    @Override
    public void initialize(ConnectorContext context) {
        super.initialize(context);
        calls.add("initialize");
    }

    @Override
    public void start(Map<String, String> settings) {
        folder = settings.get("folder");
        calls.start(settings);
    }

    @Override
    public Class<? extends Task> taskClass() {
        calls.add("taskClass");
        return ProbeSinkTask.class;
    }

    @Override
    public List<Map<String, String>> taskConfigs(int maxTasks) {
        calls.add("taskConfigs " + maxTasks);
        return List.of(Map.of("folder", folder));
    }

    @Override
    public void stop() {
        calls.add("stop");
    }
}
