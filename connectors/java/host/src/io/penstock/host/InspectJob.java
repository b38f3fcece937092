package io.penstock.host;

import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.ConfigValue;
import org.apache.kafka.connect.connector.Connector;
import org.apache.kafka.connect.sink.SinkConnector;
import org.apache.kafka.connect.source.ConnectorTransactionBoundaries;
import org.apache.kafka.connect.source.ExactlyOnceSupport;
import org.apache.kafka.connect.source.SourceConnector;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.storage.HeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/** Asks a plugin about settings or offsets, on an instance that is never started. */
final class InspectJob extends Job {
    InspectJob(Identity identity) {
        super(identity);
    }

    @Override
    void call(String name, Decoder in, Encoder out) throws ReflectiveOperationException {
        Object plugin = instantiate(identity.className());
        switch (name) {
            case "describe" -> describe(definitionOf(plugin), out.body);
            case "validate" -> out.body.settings(validate(plugin, in.settings()));
            case "alterOffsets" -> out.body.flag(alterOffsets(plugin, in.settings(), in));
            default -> throw unknown(name);
        }
    }

    private static ConfigDef definitionOf(Object plugin) {
        ConfigDef definition = null;
        if (plugin instanceof Connector connector) {
            definition = connector.config();
        } else if (plugin instanceof Transformation<?> transform) {
            definition = transform.config();
        } else if (plugin instanceof Predicate<?> predicate) {
            definition = predicate.config();
        } else if (plugin instanceof Converter converter) {
            definition = converter.config();
        } else if (plugin instanceof HeaderConverter converter) {
            definition = converter.config();
        }
        return definition == null ? new ConfigDef() : definition;
    }

    private static void describe(ConfigDef definition, Buffer out) {
        out.number(definition.configKeys().size());
        for (ConfigDef.ConfigKey key : definition.configKeys().values()) {
            String byDefault = key.hasDefault() ? ConfigDef.convertToString(key.defaultValue, key.type) : null;
            out.text(key.name);
            out.text(key.type.name());
            out.text(key.documentation);
            out.flag(!key.hasDefault());
            out.flag(byDefault != null);
            out.text(byDefault);
            out.flag(key.importance == ConfigDef.Importance.HIGH);
        }
    }

    /** Returns what is wrong, by key. */
    static Map<String, String> validate(Object plugin, Map<String, String> settings) {
        List<ConfigValue> values = plugin instanceof Connector connector
                ? connector.validate(settings).configValues()
                : definitionOf(plugin).validate(settings);
        Map<String, String> problems = new HashMap<>();
        for (ConfigValue value : values) {
            if (value != null && !value.errorMessages().isEmpty()) {
                problems.put(value.name(), String.join("; ", value.errorMessages()));
            }
        }
        if (!(plugin instanceof SourceConnector source) || !problems.isEmpty()) {
            return problems;
        }
        if (is(settings, "exactly.once.support", "required") && source.exactlyOnceSupport(settings) != ExactlyOnceSupport.SUPPORTED) {
            problems.put("exactly.once.support", "the connector does not say that it can deliver exactly once with these settings: "
                    + "see its manual, or use requested");
        }
        if (is(settings, "transaction.boundary", "connector")
                && source.canDefineTransactionBoundaries(settings) != ConnectorTransactionBoundaries.SUPPORTED) {
            problems.put("transaction.boundary", "the connector does not define its own transaction boundaries with these settings: "
                    + "use poll or interval");
        }
        return problems;
    }

    private static boolean is(Map<String, String> settings, String key, String value) {
        return settings.getOrDefault(key, "").trim().equalsIgnoreCase(value);
    }

    private static boolean alterOffsets(Object plugin, Map<String, String> settings, Decoder in) {
        Map<Map<String, ?>, Map<String, ?>> changes = new HashMap<>();
        for (int left = in.count(); left > 0; left--) {
            changes.put(in.fields(), in.fields());
        }
        if (plugin instanceof SourceConnector source) {
            return source.alterOffsets(settings, changes);
        }
        Map<TopicPartition, Long> offsets = new HashMap<>();
        changes.forEach((partition, offset) -> offsets.put(
                new TopicPartition(partition.get("kafka_topic").toString(), Integer.parseInt(partition.get("kafka_partition").toString())),
                offset == null ? null : Long.valueOf(offset.get("kafka_offset").toString())));
        return ((SinkConnector) plugin).alterOffsets(settings, offsets);
    }
}
