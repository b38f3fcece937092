package io.penstock.bench;

import com.google.api.gax.batching.BatchingSettings;
import com.google.api.gax.batching.FlowControlSettings;
import com.google.api.gax.batching.FlowController;
import com.google.api.gax.core.FixedExecutorProvider;
import com.google.api.gax.core.NoCredentialsProvider;
import com.google.api.gax.grpc.GrpcTransportChannel;
import com.google.api.gax.rpc.FixedTransportChannelProvider;
import com.google.cloud.pubsub.v1.Publisher;
import com.google.pubsub.kafka.common.ConnectorUtils;
import com.google.pubsub.kafka.sink.CloudPubSubSinkConnector;
import com.google.pubsub.kafka.sink.CloudPubSubSinkTask;
import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Collection;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.sink.SinkTask;
import org.threeten.bp.Duration;

/**
 * Runs Google's sink task against a loopback port, in plaintext and with no credentials.
 *
 * <p>The task is handed a publisher with the connector's batching and flow control, and so never
 * asks for credentials.
 */
public class LoopbackGoogleSinkConnector extends SinkConnector {
    private Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public Class<? extends Task> taskClass() { return LoopbackTask.class; }
    @Override public void start(Map<String, String> settings) { this.settings = settings; }
    @Override public void stop() {}
    @Override public List<Map<String, String>> taskConfigs(int n) { return Collections.nCopies(n, settings); }

    public static class LoopbackTask extends SinkTask {
        private ManagedChannel channel;
        private CloudPubSubSinkTask task;

        @Override public String version() { return "1"; }
        @Override public void put(Collection<SinkRecord> records) { task.put(records); }
        @Override public void flush(Map<TopicPartition, OffsetAndMetadata> offsets) { task.flush(offsets); }

        @Override
        public void start(Map<String, String> settings) {
            Map<String, Object> parsed = new CloudPubSubSinkConnector().config().parse(settings);
            int port = Integer.parseInt(settings.get("loopback.port"));
            channel = NettyChannelBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), port))
                    .usePlaintext().build();
            BatchingSettings.Builder batching = BatchingSettings.newBuilder()
                    .setElementCountThreshold(((Number) parsed.get("maxBufferSize")).longValue())
                    .setRequestByteThreshold((Long) parsed.get("maxBufferBytes"))
                    .setDelayThreshold(Duration.ofMillis((Integer) parsed.get("delayThresholdMs")));
            if (settings.containsKey("maxOutstandingRequestBytes")) {
                batching.setFlowControlSettings(FlowControlSettings.newBuilder()
                        .setMaxOutstandingElementCount((Long) parsed.get("maxOutstandingMessages"))
                        .setMaxOutstandingRequestBytes((Long) parsed.get("maxOutstandingRequestBytes"))
                        .setLimitExceededBehavior(FlowController.LimitExceededBehavior.Block).build());
            }
            try {
                task = new CloudPubSubSinkTask(Publisher.newBuilder("projects/" + parsed.get("cps.project") + "/topics/" + parsed.get("cps.topic"))
                        .setEndpoint("127.0.0.1:" + port)
                        .setChannelProvider(FixedTransportChannelProvider.create(GrpcTransportChannel.create(channel)))
                        .setCredentialsProvider(NoCredentialsProvider.create())
                        .setExecutorProvider(FixedExecutorProvider.create(ConnectorUtils.getSystemExecutor()))
                        .setBatchingSettings(batching.build()).build());
            } catch (IOException e) {
                throw new UncheckedIOException(e);
            }
            task.start(settings);
        }

        @Override
        public void stop() {
            try {
                task.stop();
            } finally {
                channel.shutdownNow();
            }
        }
    }
}
