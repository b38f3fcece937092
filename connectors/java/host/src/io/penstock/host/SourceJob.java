package io.penstock.host;

import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.metrics.PluginMetrics;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;
import org.apache.kafka.connect.source.SourceTaskContext;
import org.apache.kafka.connect.source.TransactionContext;
import org.apache.kafka.connect.storage.OffsetStorageReader;

/** A source's task. "ack" and "commit" come on threads of their own, and overlap "poll". */
final class SourceJob extends Job {
    // What follows a record's position in a poll's answer.
    private static final byte AS_POLLED = 0;
    private static final byte TRANSFORMED = 1;
    private static final byte FILTERED = 2;
    private static final byte FAULTY = 3;

    // What an ack says of a record.
    private static final byte SKIPPED = 0;
    private static final byte NEW_TOPIC = 2;

    /** The records that the worker has yet to ack, oldest first. Its memory budget bounds them. */
    private final Queue<SourceRecord> unacked = new ConcurrentLinkedQueue<>();
    private final Boundaries boundaries = new Boundaries();
    private final LeadingTransforms transforms = new LeadingTransforms();
    private volatile SourceTask task;

    SourceJob(Identity identity) {
        super(identity);
    }

    @Override
    void call(String name, Decoder in, Encoder out) throws Exception {
        switch (name) {
            case "start" -> start(in.settings(), in.flag(), in);
            case "poll" -> poll(out);
            case "ack" -> ack(in);
            case "commit" -> task.commit();
            default -> throw unknown(name);
        }
    }

    private void start(Map<String, String> settings, boolean ownTransactions, Decoder in) throws Exception {
        onStop(transforms);
        transforms.configure(in, this);
        task = (SourceTask) instantiate(settings.get("task.class"));
        task.initialize(new Context(settings, ownTransactions ? boundaries : null));
        onStop(() -> {
            try (transforms) {
                task.stop();
            }
        });
        task.start(settings);
    }

    private void poll(Encoder out) throws InterruptedException {
        List<SourceRecord> polled = task.poll();
        List<SourceRecord> records = polled == null ? List.of() : polled;
        out.body.number(records.size());
        for (SourceRecord record : records) {
            out.position(record.sourcePartition(), record.sourceOffset());
            write(record, out);
            out.body.tag(boundaries.after(record));
        }
        out.body.tag(boundaries.afterBatch());
        unacked.addAll(records);
    }

    private void write(SourceRecord polled, Encoder out) {
        byte form = transforms.isEmpty() ? AS_POLLED : TRANSFORMED;
        SourceRecord record = polled;
        try {
            record = transforms.apply(polled);
        } catch (RuntimeException e) {
            form = AS_POLLED; // the worker runs the chain itself, and so meets the error where it can handle it
        }
        if (record == null) {
            out.body.tag(FILTERED);
            return;
        }
        int start = out.body.size();
        try {
            out.body.tag(form);
            out.record(record);
        } catch (DataException e) {
            out.rewind(start);
            out.body.tag(FAULTY);
            out.body.text(record.topic());
            out.body.text(e.getMessage());
        }
    }

    private void ack(Decoder in) {
        String topic = null;
        for (int left = in.count(); left > 0; left--) {
            SourceRecord record = unacked.remove();
            RecordMetadata metadata = null;
            byte outcome = in.tag();
            if (outcome != SKIPPED) {
                topic = outcome == NEW_TOPIC ? in.text() : topic;
                long timestamp = record.timestamp() == null ? -1 : record.timestamp();
                metadata = new RecordMetadata(new TopicPartition(topic, in.count()), in.number(), 0, timestamp, -1, -1);
            }
            try {
                task.commitRecord(record, metadata);
            } catch (Exception e) {
                Log.error("The task's commitRecord failed", e);
            }
        }
    }

    private final class Context implements SourceTaskContext {
        private final Map<String, String> settings;
        private final TransactionContext transactions;

        Context(Map<String, String> settings, TransactionContext transactions) {
            this.settings = settings;
            this.transactions = transactions;
        }

        @Override
        public Map<String, String> configs() {
            return settings;
        }

        @Override
        public OffsetStorageReader offsetStorageReader() {
            return worker;
        }

        @Override
        public TransactionContext transactionContext() {
            return transactions;
        }

        @Override
        public PluginMetrics pluginMetrics() {
            return SourceJob.this.pluginMetrics();
        }
    }
}
