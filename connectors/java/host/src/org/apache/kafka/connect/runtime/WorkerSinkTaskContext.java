package org.apache.kafka.connect.runtime;

import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.connect.sink.SinkTaskContext;

/** Takes the place of Kafka's class, because Iceberg's sink reads this field of it by reflection. */
public abstract class WorkerSinkTaskContext implements SinkTaskContext {
    protected Consumer<?, ?> consumer;
}
