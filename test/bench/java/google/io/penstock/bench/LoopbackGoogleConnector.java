package io.penstock.bench;

import com.google.api.gax.batching.FlowControlSettings;
import com.google.api.gax.batching.FlowController;
import com.google.api.gax.core.FixedExecutorProvider;
import com.google.api.gax.core.NoCredentialsProvider;
import com.google.api.gax.grpc.GrpcTransportChannel;
import com.google.api.gax.rpc.FixedTransportChannelProvider;
import com.google.cloud.pubsub.v1.Subscriber;
import com.google.pubsub.kafka.common.ConnectorUtils;
import com.google.pubsub.kafka.source.CloudPubSubSourceConnector;
import com.google.pubsub.kafka.source.CloudPubSubSourceTask;
import com.google.pubsub.kafka.source.StreamingPullSubscriber;
import io.grpc.ManagedChannel;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.connect.connector.Task;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.SourceTask;

/**
 * Runs Google's source task against a loopback port, in plaintext and with no credentials.
 *
 * <p>Google's connector is never started, since it checks the subscription with the real service.
 * Its task is handed a subscriber, and so never asks for credentials.
 */
public class LoopbackGoogleConnector extends SourceConnector {
    private Map<String, String> settings;

    @Override public String version() { return "1"; }
    @Override public ConfigDef config() { return new ConfigDef(); }
    @Override public Class<? extends Task> taskClass() { return LoopbackTask.class; }
    @Override public void start(Map<String, String> settings) { this.settings = settings; }
    @Override public void stop() {}
    @Override public List<Map<String, String>> taskConfigs(int n) { return Collections.nCopies(n, settings); }

    public static class LoopbackTask extends SourceTask {
        private ManagedChannel channel;
        private CloudPubSubSourceTask task;

        @Override public String version() { return "1"; }
        @Override public List<SourceRecord> poll() throws InterruptedException { return task.poll(); }
        @Override public void commitRecord(SourceRecord r, RecordMetadata m) { task.commitRecord(r, m); }

        @Override
        public void start(Map<String, String> settings) {
            Map<String, Object> parsed = new CloudPubSubSourceConnector().config().parse(settings);
            int port = Integer.parseInt(settings.get("loopback.port"));
            channel = NettyChannelBuilder.forAddress(new InetSocketAddress(InetAddress.getLoopbackAddress(), port))
                    .usePlaintext().maxInboundMessageSize(20 << 20).build();
            FlowControlSettings flow = FlowControlSettings.newBuilder()
                    .setMaxOutstandingElementCount((Long) parsed.get("cps.streamingPull.flowControlMessages"))
                    .setMaxOutstandingRequestBytes((Long) parsed.get("cps.streamingPull.flowControlBytes"))
                    .setLimitExceededBehavior(FlowController.LimitExceededBehavior.Block).build();
            String subscription = "projects/" + parsed.get("cps.project") + "/subscriptions/" + parsed.get("cps.subscription");
            task = new CloudPubSubSourceTask(new StreamingPullSubscriber(receiver -> Subscriber.newBuilder(subscription, receiver)
                    .setEndpoint("127.0.0.1:" + port)
                    .setChannelProvider(FixedTransportChannelProvider.create(GrpcTransportChannel.create(channel)))
                    .setCredentialsProvider(NoCredentialsProvider.create())
                    .setExecutorProvider(FixedExecutorProvider.create(ConnectorUtils.getSystemExecutor()))
                    .setParallelPullCount((Integer) parsed.get("cps.streamingPull.parallelStreams"))
                    .setFlowControlSettings(flow).build()));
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
