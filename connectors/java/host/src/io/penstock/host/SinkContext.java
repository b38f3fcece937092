package io.penstock.host;

import java.lang.reflect.Proxy;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.consumer.ConsumerGroupMetadata;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.metrics.PluginMetrics;
import org.apache.kafka.connect.errors.IllegalWorkerStateException;
import org.apache.kafka.connect.runtime.InternalSinkRecord;
import org.apache.kafka.connect.runtime.WorkerSinkTaskContext;
import org.apache.kafka.connect.sink.ErrantRecordReporter;
import org.apache.kafka.connect.sink.SinkRecord;

/** What a sink's task can ask of the worker. */
final class SinkContext extends WorkerSinkTaskContext {
    final Set<TopicPartition> assigned = ConcurrentHashMap.newKeySet();

    private final Job job;
    private final Map<String, String> settings;
    private final boolean reportsErrors;

    SinkContext(Job job, Map<String, String> settings, boolean reportsErrors) {
        this.job = job;
        this.settings = settings;
        this.reportsErrors = reportsErrors;
        consumer = (Consumer<?, ?>) Proxy.newProxyInstance(Consumer.class.getClassLoader(), new Class<?>[] {Consumer.class},
                (proxy, method, arguments) -> askConsumer(method.getName(), arguments));
    }

    @Override
    public Map<String, String> configs() {
        return settings;
    }

    @Override
    public void offset(Map<TopicPartition, Long> offsets) {
        job.worker.tell("seek", out -> Partitions.writeOffsets(offsets, out));
    }

    @Override
    public void offset(TopicPartition partition, long offset) {
        offset(Map.of(partition, offset));
    }

    @Override
    public void timeout(long millis) {
        job.worker.tell("timeout", out -> out.body.number(millis));
    }

    @Override
    public Set<TopicPartition> assignment() {
        return new HashSet<>(assigned);
    }

    @Override
    public void pause(TopicPartition... partitions) {
        steer("pause", List.of(partitions));
    }

    @Override
    public void resume(TopicPartition... partitions) {
        steer("resume", List.of(partitions));
    }

    @Override
    public void requestCommit() {
        job.worker.tell("requestCommit", out -> {});
    }

    @Override
    public ErrantRecordReporter errantRecordReporter() {
        return reportsErrors ? this::report : null;
    }

    @Override
    public PluginMetrics pluginMetrics() {
        return job.pluginMetrics();
    }

    private void steer(String name, List<TopicPartition> partitions) {
        if (!assigned.containsAll(partitions)) {
            throw new IllegalWorkerStateException("a task can " + name + " only the partitions that it is assigned");
        }
        job.worker.tell(name, out -> Partitions.write(partitions, out));
    }

    /** Returns once the dead letter is written, so that no commit can pass the record before that. */
    private Future<Void> report(SinkRecord record, Throwable cause) {
        job.worker.tell("refuse", out -> {
            out.body.text(record.originalTopic());
            out.body.number(record.originalKafkaPartition());
            out.body.number(record.originalKafkaOffset());
            out.body.text(String.valueOf(cause));
            byte[] consumed = record instanceof InternalSinkRecord ours ? ours.originalRecord().value() : null;
            out.body.bytes(consumed);
            if (consumed == null) { // the task made this record itself
                out.body.text(record.key() == null ? null : record.key().toString());
                out.body.text(record.value() == null ? null : record.value().toString());
            }
        });
        return CompletableFuture.completedFuture(null);
    }

    @SuppressWarnings("removal")
    private Object askConsumer(String method, Object[] arguments) {
        switch (method) {
            case "assignment":
                return assignment();
            case "groupMetadata":
                return job.worker.ask("membership", out -> {},
                        in -> new ConsumerGroupMetadata(in.text(), in.count(), in.text(), Optional.empty()));
            case "committed":
                Map<TopicPartition, OffsetAndMetadata> committed = job.worker.ask("committed", out -> {}, Partitions::readOffsets);
                committed.keySet().retainAll((Set<?>) arguments[0]);
                return committed;
            case "seek":
                offset((TopicPartition) arguments[0], arguments[1] instanceof OffsetAndMetadata at ? at.offset() : (Long) arguments[1]);
                return null;
            default:
                throw new UnsupportedOperationException("Penstock's consumer is not in the JVM, and does not offer " + method);
        }
    }
}
