package io.penstock.host;

import org.apache.kafka.connect.data.Schema;

/** The constants of the format, which the worker's package codec describes. */
final class Wire {
    static final int HEADER = 9;
    static final int MAX_FRAME = 1 << 30;
    static final int MAX_DEPTH = 200;
    static final int PLACES = 256;

    // In place of a length or a count: the same as in the record before.
    static final int SAME_TOPIC = -2;
    static final int SAME_HEADERS = -1;

    // Kinds of frame.
    static final byte OK = 0;
    static final byte FAILED = 1;
    static final byte RETRIABLE = 2;
    static final byte BROKEN = 3;

    // Entries of a frame's definitions.
    static final byte FORGET = 0;
    static final byte DEFINE = 1;

    // Tags of values.
    static final byte NULL = 0;
    static final byte FALSE = 1;
    static final byte TRUE = 2;
    static final byte INT8 = 3;
    static final byte INT16 = 4;
    static final byte INT32 = 5;
    static final byte INT64 = 6;
    static final byte FLOAT32 = 7;
    static final byte FLOAT64 = 8;
    static final byte STRING = 9;
    static final byte BYTES = 10;
    static final byte ARRAY = 11;
    static final byte MAP = 12;
    static final byte STRUCT = 13;
    static final byte OTHER_STRUCT = 14;
    static final byte DECIMAL = 15;
    static final byte TIME = 16;
    static final byte NUMBER = 17;
    static final byte SAME = 18;

    private Wire() {}

    static Schema keysOf(Schema schema) {
        return schema != null && schema.type() == Schema.Type.MAP ? schema.keySchema() : null;
    }

    static Schema valuesOf(Schema schema) {
        boolean has = schema != null && (schema.type() == Schema.Type.MAP || schema.type() == Schema.Type.ARRAY);
        return has ? schema.valueSchema() : null;
    }
}
