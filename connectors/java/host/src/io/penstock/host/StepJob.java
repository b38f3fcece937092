package io.penstock.host;

import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.Configurable;
import org.apache.kafka.common.config.provider.ConfigProvider;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.connect.connector.ConnectRecord;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.storage.HeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/** A transform, a predicate, a converter or a config provider. Each call handles one record or one key. */
final class StepJob extends Job {
    private Object plugin;

    StepJob(Identity identity) {
        super(identity);
    }

    @Override
    @SuppressWarnings({"unchecked", "rawtypes"})
    void call(String name, Decoder in, Encoder out) throws ReflectiveOperationException {
        switch (name) {
            case "start" -> start(in.settings(), in.text());
            case "apply" -> {
                ConnectRecord<?> record = ((Transformation) plugin).apply(record(in));
                out.body.flag(record != null);
                if (record != null) {
                    out.record(record);
                }
            }
            case "test" -> out.body.flag(((Predicate) plugin).test(record(in)));
            case "encode" -> encode(in.text(), in.data(), out.body);
            case "decode" -> write(((Converter) plugin).toConnectData(in.text(), headers(in), in.bytes()), out);
            case "encodeHeader" -> encodeHeader(in.text(), in.text(), in.data(), out.body);
            case "decodeHeader" -> write(((HeaderConverter) plugin).toConnectHeader(in.text(), in.text(), in.bytes()), out);
            case "lookUp" -> out.body.settings(((ConfigProvider) plugin).get(in.text(), Set.of(in.text())).data());
            default -> throw unknown(name);
        }
    }

    /** The part is key, value or header for a converter, and otherwise empty. */
    private void start(Map<String, String> settings, String part) throws ReflectiveOperationException {
        plugin = instantiate(identity.className());
        if (plugin instanceof AutoCloseable closeable) {
            onStop(closeable);
        }
        if (part.equals("key") || part.equals("value")) {
            ((Converter) plugin).configure(settings, part.equals("key"));
        } else {
            if (part.equals("header")) {
                settings.put("converter.type", part);
            }
            ((Configurable) plugin).configure(settings);
        }
        monitor(plugin);
    }

    private static ConnectRecord<?> record(Decoder in) {
        Decoder.Parts parts = in.record();
        if (in.flag()) {
            return SinkJob.recordOf(parts, parts.topic(), parts.partition() == null ? 0 : parts.partition(), in.number());
        }
        return new SourceRecord(Map.of(), Map.of(), parts.topic(), parts.partition(), parts.key().schema(), parts.key().value(),
                parts.value().schema(), parts.value().value(), parts.timestamp(), parts.headers());
    }

    private void encode(String topic, SchemaAndValue data, Buffer out) {
        Headers headers = new RecordHeaders();
        out.bytes(((Converter) plugin).fromConnectData(topic, headers, data.schema(), data.value()));
        Header[] added = headers.toArray();
        out.number(added.length);
        for (Header header : added) {
            out.text(header.key());
            out.bytes(header.value());
        }
    }

    private void encodeHeader(String topic, String key, SchemaAndValue data, Buffer out) {
        out.bytes(((HeaderConverter) plugin).fromConnectHeader(topic, key, data.schema(), data.value()));
        out.number(0);
    }

    private static Headers headers(Decoder in) {
        Headers headers = new RecordHeaders();
        for (int left = in.count(); left > 0; left--) {
            headers.add(in.text(), in.bytes());
        }
        return headers;
    }

    private static void write(SchemaAndValue data, Encoder out) {
        out.data(data == null ? null : data.schema(), data == null ? null : data.value());
    }
}
