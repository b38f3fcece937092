package io.penstock.host;

import java.util.HashMap;
import java.util.Map;
import java.util.Timer;
import java.util.TimerTask;
import java.util.TreeMap;
import org.apache.kafka.common.metrics.Metrics;
import org.apache.kafka.common.metrics.Monitorable;
import org.apache.kafka.common.metrics.PluginMetrics;
import org.apache.kafka.common.metrics.internals.PluginMetricsImpl;

/** The metrics that a plugin registers. Only this class needs Kafka's jars of 4.1 or later. */
final class Measures {
    private static final int PERIOD_MILLIS = 5000;
    private static final Timer TIMER = new Timer("plugin-metrics", true);

    private final Metrics metrics = new Metrics();
    private final PluginMetrics forPlugin = new PluginMetricsImpl(metrics, Map.of());
    private final TimerTask reporting;

    /** Reports to the worker from now on, unless that is null. */
    Measures(Worker worker) {
        reporting = new TimerTask() {
            @Override
            public void run() {
                try {
                    Map<String, String> values = read();
                    worker.tell("metrics", out -> out.body.settings(values));
                } catch (RuntimeException e) {
                    Log.error("A plugin's metrics cannot be read", e);
                }
            }
        };
        if (worker != null) {
            TIMER.schedule(reporting, PERIOD_MILLIS, PERIOD_MILLIS);
        }
    }

    static void offer(Object plugin, Job job) {
        if (plugin instanceof Monitorable monitorable) {
            monitorable.withPluginMetrics(job.pluginMetrics());
        }
    }

    PluginMetrics forPlugin() {
        return forPlugin;
    }

    void close() {
        reporting.cancel();
        metrics.close();
    }

    private Map<String, String> read() {
        Map<String, String> values = new HashMap<>();
        metrics.metrics().forEach((name, metric) -> {
            if (name.group().equals("plugins") && metric.metricValue() instanceof Number value) {
                values.put(name.name() + (name.tags().isEmpty() ? "" : new TreeMap<>(name.tags())), value.toString());
            }
        });
        return values;
    }
}
