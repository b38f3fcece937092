package io.penstock.host;

import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Date;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.data.Field;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.header.ConnectHeaders;

/** Reads the frames of one connection, and keeps the schemas that they define. */
final class Decoder {
    private final List<Schema> schemas = new ArrayList<>();
    private ByteBuffer frame;

    /** A record, less what only a source's or a sink's has. */
    record Parts(String topic, Integer partition, Long timestamp, SchemaAndValue key, SchemaAndValue value, ConnectHeaders headers) {}

    /** Starts on a frame, and returns its kind. */
    byte begin(byte[] bytes) {
        frame = ByteBuffer.wrap(bytes);
        frame.limit(frame.getInt(0)).position(frame.getInt(Integer.BYTES));
        while (frame.hasRemaining()) {
            if (tag() == Wire.FORGET) {
                schemas.clear();
            } else {
                schemas.add(definition());
            }
        }
        return frame.position(Wire.HEADER - 1).get();
    }

    byte tag() {
        return frame.get();
    }

    boolean flag() {
        return tag() != 0;
    }

    long number() {
        long bits = 0;
        for (int shift = 0;; shift += 7) {
            byte next = frame.get();
            bits |= (next & 0x7FL) << shift;
            if (next >= 0) {
                return (bits >>> 1) ^ -(bits & 1);
            }
        }
    }

    int count() {
        return (int) number();
    }

    byte[] bytes() {
        int length = count();
        if (length < 0) {
            return null;
        }
        byte[] bytes = new byte[length];
        frame.get(bytes);
        return bytes;
    }

    String text() {
        int length = count();
        if (length < 0) {
            return null;
        }
        int start = frame.position();
        frame.position(start + length);
        return new String(frame.array(), start, length, StandardCharsets.UTF_8);
    }

    List<String> texts() {
        List<String> texts = new ArrayList<>();
        for (int left = count(); left > 0; left--) {
            texts.add(text());
        }
        return texts;
    }

    Map<String, String> settings() {
        Map<String, String> settings = new LinkedHashMap<>();
        for (int left = count(); left > 0; left--) {
            settings.put(text(), text());
        }
        return settings;
    }

    /** Reads a source partition or an offset. */
    Map<String, Object> fields() {
        int size = count();
        if (size < 0) {
            return null;
        }
        Map<String, Object> fields = new HashMap<>();
        for (int i = 0; i < size; i++) {
            fields.put(text(), value(null));
        }
        return fields;
    }

    Parts record() {
        String topic = text();
        Integer partition = flag() ? count() : null;
        Long timestamp = flag() ? number() : null;
        Parts parts = new Parts(topic, partition, timestamp, data(), data(), new ConnectHeaders());
        for (int left = count(); left > 0; left--) {
            parts.headers().add(text(), data());
        }
        return parts;
    }

    SchemaAndValue data() {
        Schema schema = schema();
        return new SchemaAndValue(schema, value(schema));
    }

    private Schema schema() {
        int id = count();
        return id == 0 ? null : schemas.get(id - 1);
    }

    private Object value(Schema schema) {
        byte tag = tag();
        return switch (tag) {
            case Wire.NULL -> null;
            case Wire.FALSE, Wire.TRUE -> tag == Wire.TRUE;
            case Wire.INT8 -> (byte) number();
            case Wire.INT16 -> (short) number();
            case Wire.INT32 -> (int) number();
            case Wire.INT64 -> number();
            case Wire.FLOAT32 -> Float.intBitsToFloat(count());
            case Wire.FLOAT64 -> Double.longBitsToDouble(number());
            case Wire.STRING -> text();
            case Wire.BYTES -> bytes();
            case Wire.ARRAY -> array(schema);
            case Wire.MAP -> map(schema);
            case Wire.STRUCT -> struct(schema);
            case Wire.OTHER_STRUCT -> struct(schema());
            case Wire.DECIMAL -> decimal(count());
            case Wire.TIME -> new Date(number());
            default -> throw new IllegalStateException("the worker sent the unknown tag " + tag);
        };
    }

    private BigDecimal decimal(int scale) {
        return new BigDecimal(new BigInteger(bytes()), scale);
    }

    private List<Object> array(Schema schema) {
        List<Object> items = new ArrayList<>();
        for (int left = count(); left > 0; left--) {
            items.add(value(Wire.valuesOf(schema)));
        }
        return items;
    }

    private Map<Object, Object> map(Schema schema) {
        Map<Object, Object> map = new LinkedHashMap<>();
        for (int left = count(); left > 0; left--) {
            map.put(value(Wire.keysOf(schema)), value(Wire.valuesOf(schema)));
        }
        return map;
    }

    private Struct struct(Schema schema) {
        Struct struct = new Struct(schema);
        for (Field field : schema.fields()) {
            Object value = value(field.schema());
            if (value != null) {
                struct.put(field, value);
            }
        }
        return struct;
    }

    private Schema definition() {
        Schema.Type type = Schema.Type.valueOf(text());
        boolean optional = flag();
        String name = text();
        int number = count();
        Integer version = number == 0 ? null : number;
        String doc = text();
        Map<String, String> given = settings();
        Map<String, String> parameters = given.isEmpty() ? null : given;
        Schema keys = schema();
        Schema values = schema();
        List<Field> fields = type == Schema.Type.STRUCT ? new ArrayList<>() : null;
        for (int i = 0, size = count(); i < size; i++) {
            fields.add(new Field(text(), i, schema()));
        }
        Schema plain = new ConnectSchema(type, optional, null, name, version, doc, parameters, fields, keys, values);
        Object byDefault = value(plain);
        return byDefault == null ? plain : new ConnectSchema(type, optional, byDefault, name, version, doc, parameters, fields, keys, values);
    }
}
