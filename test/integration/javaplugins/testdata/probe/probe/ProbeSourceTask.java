package probe;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;
import org.apache.kafka.connect.source.SourceTaskContext;
import org.apache.kafka.connect.source.TransactionContext;

/**
 * Writes 0, 1, 2 and so on, three to a poll. If it may define transactions, each has five records,
 * so most end inside a batch, and every third is aborted.
 */
public final class ProbeSourceTask extends SourceTask {
    private static final Map<String, String> PARTITION = Map.of("counter", "only");
    private static final int BATCH = 3;
    private static final int TRANSACTION = 5;
    private static final long PAUSE_MS = 50;

    private final Calls calls = new Calls("source-task");
    private Faults faults;
    private String topic;
    private long next;
    private long end;

    @Override
    public String version() {
        return "1";
    }

    @Override
    public void initialize(SourceTaskContext context) {
        super.initialize(context);
        calls.add("initialize");
    }

    @Override
    public void start(Map<String, String> settings) {
        calls.start(settings);
        faults = new Faults(settings);
        topic = settings.get("topic");
        end = Long.parseLong(settings.get("records"));
        Map<String, Object> stored = context.offsetStorageReader().offset(PARTITION);
        next = stored == null ? 0 : (Long) stored.get("next");
        calls.add("opens " + settings.get("url") + " at " + next);
    }

    @Override
    public List<SourceRecord> poll() throws InterruptedException {
        calls.add("poll");
        faults.strike(calls);
        Thread.sleep(PAUSE_MS);
        List<SourceRecord> batch = new ArrayList<>();
        for (; next < end && batch.size() < BATCH; next++) {
            Map<String, Long> offset = Map.of("next", next + 1);
            SourceRecord record = new SourceRecord(PARTITION, offset, topic, Schema.STRING_SCHEMA, Long.toString(next));
            batch.add(record);
            if (next % TRANSACTION == TRANSACTION - 1) {
                endTransaction(record, next / TRANSACTION % 3 == 1);
            }
        }
        return batch.isEmpty() ? null : batch;
    }

    private void endTransaction(SourceRecord last, boolean abort) {
        TransactionContext transactions = context.transactionContext();
        if (transactions != null && abort) {
            transactions.abortTransaction(last);
        } else if (transactions != null) {
            transactions.commitTransaction(last);
        }
    }

    @Override
    public void commitRecord(SourceRecord record, RecordMetadata metadata) {
        String place = metadata == null ? "nowhere" : metadata.topic() + "-" + metadata.partition() + "@" + metadata.offset();
        calls.add("commitRecord " + record.value() + " " + place);
    }

    @Override
    public void commit() {
        calls.add("commit");
    }

    @Override
    public void stop() {
        calls.add("stop");
    }
}
