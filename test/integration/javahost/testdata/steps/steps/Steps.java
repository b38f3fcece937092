package steps;

import java.nio.charset.StandardCharsets;
import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.config.ConfigData;
import org.apache.kafka.common.config.ConfigDef;
import org.apache.kafka.common.config.provider.ConfigProvider;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.connect.connector.ConnectRecord;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;
import org.slf4j.LoggerFactory;

/** One plugin of each kind that is not a connector. None has a service manifest. */
public final class Steps {
    /** Appends to a text. It drops "drop", and fails on "bad". */
    public static class Append<R extends ConnectRecord<R>> implements Transformation<R> {
        private String text;

        @Override public ConfigDef config() {
            return new ConfigDef().define("text", ConfigDef.Type.STRING, ConfigDef.Importance.HIGH, "What to append.")
                    .define("times", ConfigDef.Type.INT, 1, ConfigDef.Range.atLeast(1), ConfigDef.Importance.LOW, "How often.")
                    .define("pin", ConfigDef.Type.PASSWORD, null, ConfigDef.Importance.LOW, "A secret that it logs.");
        }

        @Override public void configure(Map<String, ?> settings) {
            text = (String) settings.get("text");
            LoggerFactory.getLogger(Append.class).info("Append has the pin {}", settings.get("pin"));
            if (text.equals("refused")) {
                throw new IllegalStateException("this text is refused");
            }
        }

        @Override public R apply(R r) {
            String value = (String) r.value();
            if (value.startsWith("bad")) {
                throw new DataException("a bad record");
            }
            return value.startsWith("drop") ? null
                    : r.newRecord(r.topic(), r.kafkaPartition(), r.keySchema(), r.key(), r.valueSchema(), value + text, r.timestamp());
        }

        @Override public void close() {}
    }

    /** Holds for a text that starts with "a". */
    public static class StartsWithA<R extends ConnectRecord<R>> implements Predicate<R> {
        @Override public ConfigDef config() { return new ConfigDef(); }
        @Override public void configure(Map<String, ?> settings) {}
        @Override public boolean test(R r) { return r.value().toString().startsWith("a"); }
        @Override public void close() {}
    }

    /** Writes a text backwards, and says so in a header. */
    public static class Backwards implements Converter {
        @Override public void configure(Map<String, ?> settings, boolean isKey) {}
        @Override public byte[] fromConnectData(String topic, Schema schema, Object value) { throw new UnsupportedOperationException(); }
        @Override public SchemaAndValue toConnectData(String topic, byte[] value) { throw new UnsupportedOperationException(); }

        @Override public byte[] fromConnectData(String topic, Headers headers, Schema schema, Object value) {
            headers.add("backwards", new byte[] {1});
            return new StringBuilder(value.toString()).reverse().toString().getBytes(StandardCharsets.UTF_8);
        }

        @Override public SchemaAndValue toConnectData(String topic, Headers headers, byte[] value) {
            StringBuilder text = new StringBuilder(new String(value, StandardCharsets.UTF_8));
            return new SchemaAndValue(Schema.STRING_SCHEMA, (headers.lastHeader("backwards") == null ? text : text.reverse()).toString());
        }
    }

    /** Answers a key with its parameter, the path and the key. */
    public static class Vault implements ConfigProvider {
        private Object salt;

        @Override public void configure(Map<String, ?> settings) { salt = settings.get("salt"); }
        @Override public ConfigData get(String path) { throw new UnsupportedOperationException(); }
        @Override public void close() {}

        @Override public ConfigData get(String path, Set<String> keys) {
            String key = keys.iterator().next();
            return new ConfigData(Map.of(key, salt + "-" + path + "-" + key));
        }
    }
}
