package io.penstock.host;

import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.runtime.InternalSinkRecord;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;

/** A sink's task. All its calls come on one thread. */
final class SinkJob extends Job {
    private SinkTask task;
    private SinkContext context;

    SinkJob(Identity identity) {
        super(identity);
    }

    @Override
    void call(String name, Decoder in, Encoder out) throws ReflectiveOperationException {
        switch (name) {
            case "start" -> start(in.settings(), in.flag());
            case "open" -> {
                List<TopicPartition> partitions = Partitions.read(in);
                context.assigned.addAll(partitions);
                task.open(partitions);
            }
            case "close" -> {
                List<TopicPartition> partitions = Partitions.read(in);
                task.close(partitions);
                partitions.forEach(context.assigned::remove);
            }
            case "put" -> task.put(records(in));
            case "preCommit" -> {
                Map<TopicPartition, OffsetAndMetadata> answer = task.preCommit(Partitions.readOffsets(in));
                Map<TopicPartition, Long> durable = new HashMap<>();
                if (answer != null) {
                    answer.forEach((partition, offset) -> durable.put(partition, offset.offset()));
                }
                Partitions.writeOffsets(durable, out);
            }
            default -> throw unknown(name);
        }
    }

    private void start(Map<String, String> settings, boolean reportsErrors) throws ReflectiveOperationException {
        task = (SinkTask) instantiate(settings.get("task.class"));
        context = new SinkContext(this, settings, reportsErrors);
        task.initialize(context);
        onStop(task::stop);
        task.start(settings);
    }

    private List<SinkRecord> records(Decoder in) {
        List<SinkRecord> records = new ArrayList<>();
        while (in.flag()) {
            ConsumerRecord<byte[], byte[]> consumed = consumed(in);
            records.add(new InternalSinkRecord(consumed, recordOf(in.record(), consumed.topic(), consumed.partition(), consumed.offset())));
        }
        return records;
    }

    static SinkRecord recordOf(Decoder.Parts parts, String originalTopic, int originalPartition, long offset) {
        return new SinkRecord(parts.topic(), parts.partition() == null ? originalPartition : parts.partition(),
                parts.key().schema(), parts.key().value(), parts.value().schema(), parts.value().value(), offset,
                parts.timestamp(), parts.timestamp() == null ? TimestampType.NO_TIMESTAMP_TYPE : TimestampType.CREATE_TIME,
                parts.headers(), originalTopic, originalPartition, offset);
    }

    /** The value is the worker's own form of the consumed record. It comes only if errors can be reported. */
    private static ConsumerRecord<byte[], byte[]> consumed(Decoder in) {
        return new ConsumerRecord<>(in.text(), in.count(), in.number(), null, in.bytes());
    }
}
