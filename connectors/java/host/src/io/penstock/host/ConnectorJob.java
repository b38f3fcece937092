package io.penstock.host;

import java.util.List;
import java.util.Map;
import org.apache.kafka.common.metrics.PluginMetrics;
import org.apache.kafka.connect.connector.Connector;
import org.apache.kafka.connect.sink.SinkConnectorContext;
import org.apache.kafka.connect.source.SourceConnectorContext;
import org.apache.kafka.connect.storage.OffsetStorageReader;

/** A started connector, which plans tasks. */
final class ConnectorJob extends Job {
    private Connector connector;

    ConnectorJob(Identity identity) {
        super(identity);
    }

    @Override
    void call(String name, Decoder in, Encoder out) throws ReflectiveOperationException {
        switch (name) {
            case "start" -> {
                connector = (Connector) instantiate(identity.className());
                connector.initialize(new Context());
                onStop(connector::stop);
                connector.start(in.settings());
            }
            case "plan" -> {
                out.body.text(connector.taskClass().getName());
                List<Map<String, String>> tasks = connector.taskConfigs(in.count());
                out.body.number(tasks.size());
                tasks.forEach(out.body::settings);
            }
            default -> throw unknown(name);
        }
    }

    private final class Context implements SourceConnectorContext, SinkConnectorContext {
        @Override
        public void requestTaskReconfiguration() {
            worker.tell("replan", out -> {});
        }

        @Override
        public void raiseError(Exception e) {
            Log.error("The connector raised an error", e);
            worker.tell("fail", out -> out.body.text(String.valueOf(e)));
        }

        @Override
        public OffsetStorageReader offsetStorageReader() {
            return worker;
        }

        @Override
        public PluginMetrics pluginMetrics() {
            return ConnectorJob.this.pluginMetrics();
        }
    }
}
