package probe;

import java.util.Collection;
import java.util.Map;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.connect.errors.RetriableException;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;
import org.apache.kafka.connect.sink.SinkTaskContext;

/** Asks for its first batch to be offered again, and takes the rest. */
public final class ProbeSinkTask extends SinkTask {
    private static final long RETRY_MS = 100;

    private final Calls calls = new Calls("sink-task");
    private boolean retried;

    @Override
    public String version() {
        return "1";
    }

    @Override
    public void initialize(SinkTaskContext context) {
        super.initialize(context);
        calls.add("initialize");
    }

    @Override
    public void start(Map<String, String> settings) {
        calls.start(settings);
    }

    @Override
    public void open(Collection<TopicPartition> partitions) {
        calls.add("open " + partitions + " of " + context.assignment());
    }

    @Override
    public void put(Collection<SinkRecord> records) {
        calls.add("put " + records.stream().map(r -> r.value() + "@" + r.kafkaOffset()).toList());
        if (!records.isEmpty() && !retried) {
            retried = true;
            context.timeout(RETRY_MS);
            throw new RetriableException("not yet");
        }
    }

    @Override
    public Map<TopicPartition, OffsetAndMetadata> preCommit(Map<TopicPartition, OffsetAndMetadata> offsets) {
        calls.add("preCommit " + offsets.values().stream().map(OffsetAndMetadata::offset).toList());
        return offsets;
    }

    @Override
    public void close(Collection<TopicPartition> partitions) {
        calls.add("close " + partitions);
    }

    @Override
    public void stop() {
        calls.add("stop");
    }
}
