import java.time.Duration;
import java.util.Base64;
import java.util.HashMap;
import java.util.Map;
import java.util.TreeSet;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.connect.mirror.Heartbeat;
import org.apache.kafka.connect.mirror.RemoteClusterUtils;

/**
 * Prints what MirrorMaker's client library makes of a target cluster.
 * Arguments: bootstrap servers, source alias, group, and a heartbeat's key and value in base64.
 */
public final class AskRemoteCluster {
    public static void main(String[] args) throws Exception {
        Map<String, Object> client = new HashMap<>(Map.of("bootstrap.servers", args[0]));
        String alias = args[1];

        TreeSet<String> offsets = new TreeSet<>();
        RemoteClusterUtils.translateOffsets(client, alias, args[2], Duration.ofSeconds(60))
                .forEach((partition, at) -> offsets.add(partition + "=" + at.offset()));
        System.out.println("offsets " + offsets);
        System.out.println("checkpoints " + RemoteClusterUtils.checkpointTopics(client).contains(alias + ".checkpoints.internal"));
        System.out.println("upstream " + RemoteClusterUtils.upstreamClusters(client).contains(alias));
        System.out.println("hops " + RemoteClusterUtils.replicationHops(client, alias));

        Base64.Decoder base64 = Base64.getDecoder();
        Heartbeat beat = Heartbeat.deserializeRecord(new ConsumerRecord<>("heartbeats", 0, 0, base64.decode(args[3]), base64.decode(args[4])));
        System.out.println("heartbeat " + beat.sourceClusterAlias() + " " + beat.targetClusterAlias() + " " + beat.timestamp());
    }
}
