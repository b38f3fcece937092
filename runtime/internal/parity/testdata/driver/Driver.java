import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.PrintStream;
import java.math.BigDecimal;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.*;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.connect.connector.ConnectRecord;
import org.apache.kafka.connect.data.*;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.sink.SinkRecord;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.storage.Converter;
import org.apache.kafka.connect.storage.HeaderConverter;
import org.apache.kafka.connect.transforms.Transformation;
import org.apache.kafka.connect.transforms.predicates.Predicate;

/** Reads a file of cases, one a line, and prints what Kafka's own classes make of each. */
public class Driver {
    static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] args) throws Exception {
        TimeZone.setDefault(TimeZone.getTimeZone("UTC"));
        Locale.setDefault(Locale.US);
        PrintStream out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            JsonNode c = JSON.readTree(line);
            // A case that cannot be built is the test's mistake, and ends the run.
            SourceRecord record = record(c);
            ObjectNode outcome;
            try {
                JsonNode config = c.get("config");
                outcome = c.has("offset") ? run(config, VIEWER, read(config, record, c.get("offset").asLong())) : run(config, config, record);
            } catch (RuntimeException e) {
                outcome = JSON.createObjectNode().put("failed", e.getClass().getSimpleName());
            }
            if (c.has("offset") && changesText(c.get("config"), record)) outcome.put("changed", true);
            out.println(JSON.writeValueAsString(outcome));
        }
        out.flush();
    }

    /** Converters that show all of what a sink gets. */
    static final ObjectNode VIEWER = JSON.createObjectNode();

    static {
        for (String role : List.of("key", "value", "header")) {
            VIEWER.put(role + ".converter", "JsonConverter").put(role + ".converter.decimal.format", "NUMERIC")
                .put(role + ".converter.replace.null.with.default", "false");
        }
    }

    /** Reads a record of bytes, as a sink's task does. */
    static SinkRecord read(JsonNode config, SourceRecord raw, long offset) throws Exception {
        SchemaAndValue key = converter(config, "key").toConnectData("t", (byte[]) raw.key());
        SchemaAndValue value = converter(config, "value").toConnectData("t", (byte[]) raw.value());
        SinkRecord record = new SinkRecord(raw.topic(), raw.kafkaPartition(), key.schema(), key.value(), value.schema(), value.value(),
            offset, raw.timestamp(), TimestampType.CREATE_TIME);
        for (Header h : raw.headers()) record.headers().add(h.key(), headerConverter(config).toConnectHeader("t", h.key(), (byte[]) h.value()));
        return record;
    }

    /** Whether a converter of text writes other bytes than it has read. */
    static boolean changesText(JsonNode config, SourceRecord raw) throws Exception {
        Set<String> ofText = Set.of("StringConverter", "SimpleHeaderConverter");
        HeaderConverter headers = headerConverter(config);
        for (Header h : raw.headers()) {
            if (!ofText.contains(headers.getClass().getSimpleName())) break;
            SchemaAndValue read = headers.toConnectHeader("t", h.key(), (byte[]) h.value());
            if (read == null || !Arrays.equals((byte[]) h.value(), headers.fromConnectHeader("t", h.key(), read.schema(), read.value()))) return true;
        }
        if (!ofText.contains(config.path("value.converter").asText())) return false;
        Converter values = converter(config, "value");
        SchemaAndValue read = values.toConnectData("t", (byte[]) raw.value());
        return !Arrays.equals((byte[]) raw.value(), values.fromConnectData("t", read.schema(), read.value()));
    }

    static <R extends ConnectRecord<R>> ObjectNode run(JsonNode config, JsonNode writers, R record) throws Exception {
        List<java.util.function.UnaryOperator<R>> stages = new ArrayList<>();
        for (String alias : config.path("transforms").asText().split(",")) {
            if (!alias.isEmpty()) stages.add(stage(config, "transforms." + alias + "."));
        }
        for (var stage : stages) {
            record = stage.apply(record);
            if (record == null) return JSON.createObjectNode().put("dropped", true);
        }
        ObjectNode outcome = JSON.createObjectNode().put("topic", record.topic());
        ArrayNode parts = outcome.putArray("parts");
        parts.add(text(converter(writers, "key").fromConnectData("t", record.keySchema(), record.key())));
        parts.add(text(converter(writers, "value").fromConnectData("t", record.valueSchema(), record.value())));
        for (Header header : record.headers()) {
            parts.add(header.key());
            parts.add(text(headerConverter(writers).fromConnectHeader("t", header.key(), header.schema(), header.value())));
        }
        return outcome;
    }

    static <R extends ConnectRecord<R>> java.util.function.UnaryOperator<R> stage(JsonNode config, String prefix) throws Exception {
        Transformation<R> transform = plugin(config, prefix + "type", null);
        transform.configure(under(config, prefix));
        if (!config.has(prefix + "predicate")) return transform::apply;
        String predicatePrefix = "predicates." + config.get(prefix + "predicate").asText() + ".";
        Predicate<R> predicate = plugin(config, predicatePrefix + "type", null);
        predicate.configure(under(config, predicatePrefix));
        boolean negate = config.path(prefix + "negate").asBoolean();
        return r -> predicate.test(r) != negate ? transform.apply(r) : r;
    }

    static Converter converter(JsonNode config, String role) throws Exception {
        Converter converter = plugin(config, role + ".converter", "JsonConverter");
        converter.configure(under(config, role + ".converter."), role.equals("key"));
        return converter;
    }

    static HeaderConverter headerConverter(JsonNode config) throws Exception {
        HeaderConverter converter = plugin(config, "header.converter", "SimpleHeaderConverter");
        Map<String, String> settings = under(config, "header.converter.");
        settings.put("converter.type", "header");
        converter.configure(settings);
        return converter;
    }

    /** One character for each byte. */
    static String text(byte[] bytes) {
        return bytes == null ? null : new String(bytes, StandardCharsets.ISO_8859_1);
    }

    static final Map<String, Class<?>> CLASSES = new HashMap<>();

    @SuppressWarnings("unchecked")
    static <T> T plugin(JsonNode config, String key, String fallback) throws Exception {
        String name = config.has(key) ? config.get(key).asText() : fallback;
        for (String in : List.of("transforms", "transforms.predicates", "json", "storage", "converters")) {
            if (CLASSES.containsKey(name)) break;
            try {
                CLASSES.put(name, Class.forName("org.apache.kafka.connect." + in + "." + name));
            } catch (ClassNotFoundException elsewhere) {
                continue;
            }
        }
        if (!CLASSES.containsKey(name)) throw new ClassNotFoundException(name);
        return (T) CLASSES.get(name).getConstructor().newInstance();
    }

    static Map<String, String> under(JsonNode config, String prefix) {
        Map<String, String> found = new HashMap<>();
        for (var e : config.properties()) {
            if (e.getKey().startsWith(prefix)) found.put(e.getKey().substring(prefix.length()), e.getValue().asText());
        }
        return found;
    }

    static SourceRecord record(JsonNode c) {
        SchemaAndValue key = data(c.path("key")), value = data(c.path("value"));
        SourceRecord record = new SourceRecord(null, null, c.path("topic").asText(),
            c.has("partition") ? c.get("partition").asInt() : null, key.schema(), key.value(), value.schema(), value.value(),
            c.has("time") ? c.get("time").asLong() : null);
        for (JsonNode header : c.path("headers")) record.headers().add(header.get("name").asText(), data(header));
        return record;
    }

    static SchemaAndValue data(JsonNode d) {
        Schema schema = d.has("schema") ? schema(d.get("schema")) : null;
        return new SchemaAndValue(schema, value(schema, d.path("is")));
    }

    static Schema schema(JsonNode s) {
        Schema.Type type = Schema.Type.valueOf(s.get("type").asText());
        SchemaBuilder b = switch (type) {
            case ARRAY -> SchemaBuilder.array(schema(s.get("values")));
            case MAP -> SchemaBuilder.map(schema(s.get("keys")), schema(s.get("values")));
            default -> SchemaBuilder.type(type);
        };
        for (JsonNode field : s.path("fields")) b.field(field.get("field").asText(), schema(field));
        if (s.has("optional")) b.optional();
        if (s.has("name")) b.name(s.get("name").asText());
        if (s.has("version")) b.version(s.get("version").asInt());
        if (s.has("doc")) b.doc(s.get("doc").asText());
        if (s.has("scale")) b.parameter("scale", s.get("scale").asText());
        for (JsonNode p : s.path("parameters")) b.parameter(p.get(0).asText(), p.get(1).asText());
        if (s.has("default")) b.defaultValue(value(b, s.get("default")));
        return b.build();
    }

    static Object value(Schema schema, JsonNode v) {
        if (v.isMissingNode() || v.isNull()) return null;
        String text = v.path(1).asText();
        Schema values = schema != null && Set.of("list", "map").contains(v.get(0).asText()) ? schema.valueSchema() : null;
        switch (v.get(0).asText()) {
            case "int8": return Byte.valueOf(text);
            case "int16": return Short.valueOf(text);
            case "int32": return Integer.valueOf(text);
            case "int64": return Long.valueOf(text);
            case "float32": return Float.valueOf(text);
            case "float64": return Double.valueOf(text);
            case "boolean": return Boolean.valueOf(text);
            case "string": return text;
            case "bytes": return HexFormat.of().parseHex(text);
            case "decimal": return new BigDecimal(text);
            case "time": return new java.util.Date(Long.parseLong(text));
            case "list":
                List<Object> list = new ArrayList<>();
                for (int i = 1; i < v.size(); i++) list.add(value(values, v.get(i)));
                return list;
            case "map":
                Map<Object, Object> map = new LinkedHashMap<>();
                for (int i = 1; i < v.size(); i += 2) map.put(value(null, v.get(i)), value(values, v.get(i + 1)));
                return map;
            case "struct":
                Struct struct = new Struct(schema);
                for (Field field : schema.fields()) {
                    Object member = value(field.schema(), v.get(field.index() + 1));
                    if (member != null) struct.put(field, member);
                }
                return struct;
            default: throw new IllegalArgumentException("unknown tag in " + v);
        }
    }
}
