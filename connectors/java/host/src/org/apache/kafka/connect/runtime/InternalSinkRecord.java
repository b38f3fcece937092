package org.apache.kafka.connect.runtime;

import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.sink.SinkRecord;

/** Takes the place of Kafka's class, because Debezium's JDBC sink commits the offsets only of such records. */
public final class InternalSinkRecord extends SinkRecord {
    private final ConsumerRecord<byte[], byte[]> original;

    /** Copies a record, and adds where it was read. */
    public InternalSinkRecord(ConsumerRecord<byte[], byte[]> original, SinkRecord record) {
        super(record.topic(), record.kafkaPartition(), record.keySchema(), record.key(), record.valueSchema(), record.value(),
                record.kafkaOffset(), record.timestamp(), record.timestampType(), record.headers(),
                original.topic(), original.partition(), original.offset());
        this.original = original;
    }

    /** Has the topic, partition and offset that were read. Only the worker can make sense of its value. */
    public ConsumerRecord<byte[], byte[]> originalRecord() {
        return original;
    }

    @Override
    public SinkRecord newRecord(String topic, Integer partition, Schema keySchema, Object key, Schema valueSchema, Object value,
            Long timestamp, Iterable<Header> headers) {
        return new InternalSinkRecord(original, super.newRecord(topic, partition, keySchema, key, valueSchema, value, timestamp, headers));
    }
}
