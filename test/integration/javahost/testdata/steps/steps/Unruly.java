package steps;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/** A source whose poll does what its setting "act" says. */
public class Unruly extends SourceConnector {
    private Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public void start(Map<String, String> given) { settings = given; }
    @Override public Class<? extends Task> taskClass() { return Poller.class; }
    @Override public List<Map<String, String>> taskConfigs(int most) { return List.of(Map.of("act", settings.get("act"))); }
    @Override public void stop() {}

    /** The task. */
    public static class Poller extends SourceTask {
        private final Semaphore stopped = new Semaphore(0);
        private String act;

        @Override public String version() { return "1"; }
        @Override public void start(Map<String, String> settings) { act = settings.get("act"); }
        @Override public void stop() { stopped.release(); }

        @Override public List<SourceRecord> poll() {
            switch (act) {
                case "exit" -> System.exit(7);
                case "hoard" -> {
                    for (List<byte[]> hoard = new ArrayList<>();;) {
                        hoard.add(new byte[1 << 20]);
                    }
                }
                default -> stopped.acquireUninterruptibly();
            }
            return null;
        }
    }
}
