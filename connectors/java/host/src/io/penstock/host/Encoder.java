package io.penstock.host;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.Collection;
import java.util.Date;
import java.util.HashMap;
import java.util.IdentityHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.connector.ConnectRecord;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.header.Headers;

/** Writes the frames of one connection. It sends each schema once, and little of what a record shares with the one before. */
final class Encoder {
    private static final int MAX_SCHEMAS = 1 << 14;

    final Buffer body = new Buffer();

    private final Buffer definitions = new Buffer();
    private final Map<Schema, Integer> byIdentity = new IdentityHashMap<>();
    /** Some plugins build an equal schema anew for each record. */
    private final Map<ByteBuffer, Integer> byContent = new HashMap<>();

    private final Repeats partitions = new Repeats();
    private final Repeats offsets = new Repeats();
    private final Repeats headers = new Repeats();
    private final Repeats structFields = new Repeats();
    private String lastTopic;

    /** Starts a frame, or starts it over. Schemas that were met stay due. */
    Encoder begin() {
        rewind(0);
        body.skipFixed();
        body.skipFixed();
        body.tag(0);
        if (byContent.size() > MAX_SCHEMAS) {
            byContent.clear();
            byIdentity.clear();
            definitions.tag(Wire.FORGET);
        }
        return this;
    }

    /** Drops the end of the body. The worker never sees it, so nothing may refer to it. */
    void rewind(int size) {
        body.truncate(size);
        partitions.forget();
        offsets.forget();
        headers.forget();
        structFields.forget();
        lastTopic = null;
    }

    ByteBuffer finish(byte kind) {
        body.fixedAt(Integer.BYTES, body.size());
        body.append(definitions.take());
        body.fixedAt(0, body.size());
        return body.take().put(Wire.HEADER - 1, kind);
    }

    void record(ConnectRecord<?> record) {
        structFields.restart();
        if (lastTopic != null && lastTopic.equals(record.topic())) {
            body.number(Wire.SAME_TOPIC);
        } else {
            lastTopic = record.topic();
            body.text(lastTopic);
        }
        optional(record.kafkaPartition());
        optional(record.timestamp());
        data(record.keySchema(), record.key());
        data(record.valueSchema(), record.value());
        headers(record.headers());
    }

    private void headers(Headers all) {
        if (headers.hasAll(all)) {
            body.number(Wire.SAME_HEADERS);
            return;
        }
        body.number(all.size());
        for (Header header : all) {
            body.text(header.key());
            data(header.schema(), header.value());
        }
    }

    void data(Schema schema, Object value) {
        body.number(idOf(schema, 0));
        value(body, schema, value, 0);
    }

    /** Writes a record's source partition and offset. One that is the same as the last is left empty. */
    void position(Map<String, ?> partition, Map<String, ?> offset) {
        fieldsIfNew(partition, partitions);
        fieldsIfNew(offset, offsets);
    }

    private void fieldsIfNew(Map<String, ?> fields, Repeats repeats) {
        if (repeats.hasAll(fields)) {
            body.fixedAt(body.skipFixed(), 0);
        } else {
            fields(fields);
        }
    }

    /** Writes a source partition or an offset, with its length. Fractions go as Java spells them. */
    void fields(Map<String, ?> fields) {
        int start = body.skipFixed();
        body.number(fields == null ? -1 : fields.size());
        if (fields != null) {
            fields.forEach(this::field);
        }
        body.fixedAt(start, body.size() - start - Integer.BYTES);
    }

    private void field(String name, Object value) {
        body.text(name);
        if (value instanceof Double || value instanceof Float) {
            body.tag(Double.isFinite(((Number) value).doubleValue()) ? Wire.NUMBER : Wire.STRING);
            body.text(value.toString());
        } else if (value instanceof Map || value instanceof Collection || value instanceof Struct
                || value instanceof BigDecimal || value instanceof Date) {
            throw new DataException("offsets may hold only primitive types, but " + name + " is a " + value.getClass().getName());
        } else {
            value(body, null, value, 0);
        }
    }

    private void optional(Number value) {
        body.flag(value != null);
        if (value != null) {
            body.number(value.longValue());
        }
    }

    private void value(Buffer to, Schema schema, Object value, int depth) {
        if (value == null) {
            to.tag(Wire.NULL);
        } else if (value instanceof String text) {
            to.tag(Wire.STRING);
            to.text(text);
        } else if (value instanceof Number number) {
            number(to, number);
        } else if (value instanceof Boolean flag) {
            to.tag(flag ? Wire.TRUE : Wire.FALSE);
        } else if (value instanceof byte[] bytes) {
            to.tag(Wire.BYTES);
            to.bytes(bytes);
        } else if (value instanceof ByteBuffer bytes) {
            to.tag(Wire.BYTES);
            to.number(bytes.remaining());
            to.append(bytes);
        } else if (value instanceof Date date) {
            to.tag(Wire.TIME);
            to.number(date.getTime());
        } else {
            container(to, schema, value, checked(depth + 1));
        }
    }

    private static void number(Buffer to, Number value) {
        if (value instanceof Long || value instanceof Integer) {
            to.tag(value instanceof Long ? Wire.INT64 : Wire.INT32);
            to.number(value.longValue());
        } else if (value instanceof Short || value instanceof Byte) {
            to.tag(value instanceof Short ? Wire.INT16 : Wire.INT8);
            to.number(value.longValue());
        } else if (value instanceof Double fraction) {
            to.tag(Wire.FLOAT64);
            to.number(Double.doubleToRawLongBits(fraction));
        } else if (value instanceof Float fraction) {
            to.tag(Wire.FLOAT32);
            to.number(Float.floatToRawIntBits(fraction));
        } else if (value instanceof BigDecimal decimal) {
            to.tag(Wire.DECIMAL);
            to.number(decimal.scale());
            to.bytes(decimal.unscaledValue().toByteArray());
        } else {
            throw unsupported(value);
        }
    }

    private void container(Buffer to, Schema schema, Object value, int depth) {
        if (value instanceof Struct struct) {
            struct(to, schema, struct, depth);
        } else if (value instanceof Collection<?> items) {
            to.tag(Wire.ARRAY);
            to.number(items.size());
            for (Object item : items) {
                value(to, Wire.valuesOf(schema), item, depth);
            }
        } else if (value instanceof Map<?, ?> map) {
            to.tag(Wire.MAP);
            to.number(map.size());
            for (Map.Entry<?, ?> entry : map.entrySet()) {
                value(to, Wire.keysOf(schema), entry.getKey(), depth);
                value(to, Wire.valuesOf(schema), entry.getValue(), depth);
            }
        } else {
            throw unsupported(value);
        }
    }

    private void struct(Buffer to, Schema expected, Struct struct, int depth) {
        List<Field> fields = struct.schema().fields();
        // A default belongs to the schema that is being defined, which has no ID yet.
        boolean isDefault = to != body && expected != null && expected.type() == Schema.Type.STRUCT
                && expected.fields().size() == fields.size();
        if (struct.schema() == expected || isDefault) {
            to.tag(Wire.STRUCT);
        } else {
            int id = idOf(struct.schema(), depth);
            to.tag(Wire.OTHER_STRUCT);
            to.number(id);
        }
        for (Field field : fields) {
            Object value = struct.get(field);
            if (value != null && value == field.schema().defaultValue()) { // it may stand for a null
                value = struct.getWithoutDefault(field.name());
            }
            if (to == body && structFields.next(value)) {
                to.tag(Wire.SAME);
            } else {
                value(to, field.schema(), value, depth);
            }
        }
    }

    private int idOf(Schema schema, int depth) {
        if (schema == null) {
            return 0;
        }
        Integer id = byIdentity.get(schema);
        if (id != null) {
            return id;
        }
        ByteBuffer definition = define(schema, checked(depth + 1));
        id = byContent.get(definition);
        if (id == null) {
            id = byContent.size() + 1;
            byContent.put(definition, id);
            definitions.tag(Wire.DEFINE);
            definitions.append(definition);
        }
        if (byIdentity.size() > MAX_SCHEMAS) {
            byIdentity.clear();
        }
        byIdentity.put(schema, id);
        return id;
    }

    private ByteBuffer define(Schema schema, int depth) {
        Buffer to = new Buffer();
        to.text(schema.type().name());
        to.flag(schema.isOptional());
        to.text(schema.name());
        to.number(schema.version() == null ? 0 : schema.version());
        to.text(schema.doc());
        to.settings(schema.parameters() == null ? Map.of() : schema.parameters());
        to.number(idOf(Wire.keysOf(schema), depth));
        to.number(idOf(Wire.valuesOf(schema), depth));
        List<Field> fields = schema.type() == Schema.Type.STRUCT ? schema.fields() : List.of();
        to.number(fields.size());
        for (Field field : fields) {
            to.text(field.name());
            to.number(idOf(field.schema(), depth));
        }
        value(to, schema, schema.defaultValue(), depth);
        return to.take();
    }

    private static int checked(int depth) {
        if (depth > Wire.MAX_DEPTH) {
            throw new DataException("a schema or a value holds itself, or is more than " + Wire.MAX_DEPTH + " levels deep");
        }
        return depth;
    }

    private static DataException unsupported(Object value) {
        return new DataException("Connect has no type for a " + value.getClass().getName());
    }
}
