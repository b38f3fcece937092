import org.apache.zookeeper.server.ZooKeeperServerMain;

/**
 * Runs a ZooKeeper server and a broker: one JVM instead of two.
 * Arguments: ZooKeeper's properties file, then the broker's.
 */
public final class WithZooKeeper {
    public static void main(String[] args) {
        Thread server = new Thread(() -> ZooKeeperServerMain.main(new String[] {args[0]}), "zookeeper");
        server.setDaemon(true);
        server.start();
        kafka.Kafka.main(new String[] {args[1]});
    }
}
