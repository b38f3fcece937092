package io.penstock.host;

import java.util.concurrent.atomic.AtomicReference;
import org.apache.kafka.common.metrics.PluginMetrics;

/** One instance of a plugin, which the worker drives with calls. */
abstract class Job {
    final Identity identity;
    final Worker worker = new Worker();
    final Thread thread = Thread.currentThread();

    private final AtomicReference<AutoCloseable> stopper = new AtomicReference<>();
    private Measures measures;

    /** The task is -1 for anything but a task, and the connector is empty if it is unknown. */
    record Identity(ClassLoader loader, String className, String connector, int task) {}

    Job(Identity identity) {
        this.identity = identity;
    }

    static Job create(String kind, Identity identity) {
        return switch (kind) {
            case "inspect" -> new InspectJob(identity);
            case "connector" -> new ConnectorJob(identity);
            case "source" -> new SourceJob(identity);
            case "sink" -> new SinkJob(identity);
            case "step" -> new StepJob(identity);
            default -> throw unknown(kind);
        };
    }

    static IllegalArgumentException unknown(String name) {
        return new IllegalArgumentException("the worker asked for " + name + ", which is unknown");
    }

    /** Makes an instance. The thread's context class loader must be the plugin's. */
    static Object instantiate(String className) throws ReflectiveOperationException {
        return Class.forName(className, true, Thread.currentThread().getContextClassLoader()).getConstructor().newInstance();
    }

    abstract void call(String name, Decoder in, Encoder out) throws Exception;

    final void run(String name, Decoder in, Encoder out) throws Exception {
        Thread.currentThread().setContextClassLoader(identity.loader());
        if (!name.equals("stop")) {
            call(name, in, out);
            return;
        }
        AutoCloseable stop = stopper.getAndSet(null);
        if (stop != null) {
            stop.close();
        }
    }

    /** Says how to stop the plugin. That happens once, whichever thread asks. */
    final void onStop(AutoCloseable stop) {
        stopper.set(stop);
    }

    final String threadName() {
        if (identity.connector().isEmpty()) {
            return "plugin-thread-" + identity.className();
        }
        return identity.task() < 0
                ? "connector-thread-" + identity.connector()
                : "task-thread-" + identity.connector() + "-" + identity.task();
    }

    final void adoptThread(String name) {
        Thread.currentThread().setName(name);
        Log.setContext(identity.connector(), identity.task());
    }

    final synchronized Measures measures() {
        if (measures == null) {
            measures = new Measures(identity.task() < 0 ? null : worker);
        }
        return measures;
    }

    final PluginMetrics pluginMetrics() {
        return measures().forPlugin();
    }

    /** Offers metrics to a transform or the like. Kafka's jars before 4.1 have no such interface. */
    final void monitor(Object plugin) {
        if (Job.class.getResource("/org/apache/kafka/common/metrics/Monitorable.class") != null) {
            Measures.offer(plugin, this);
        }
    }

    /** The worker has closed the job's own connection. */
    final synchronized void release() {
        worker.close();
        if (measures != null) {
            measures.close();
        }
    }
}
