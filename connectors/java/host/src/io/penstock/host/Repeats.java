package io.penstock.host;

import java.util.Arrays;
import java.util.Map;
import org.apache.kafka.connect.data.ConnectSchema;
import org.apache.kafka.connect.header.Header;
import org.apache.kafka.connect.header.Headers;

/**
 * Compares a record's values, place by place, with those of the record before it. Most of a
 * source's record is usually the same as the last, and then need not be written or read again.
 */
final class Repeats {
    /** Stands for a value that may have changed since it was seen. */
    private static final Object UNKNOWN = new Object();

    private final Object[] last = new Object[Wire.PLACES];
    private int place;
    /** The places from here on hold nothing yet. */
    private int known;

    /** Goes to the first place, for the next record. */
    void restart() {
        place = 0;
    }

    void forget() {
        Arrays.fill(last, 0, known, null);
        place = 0;
        known = 0;
    }

    /** Takes a source partition or an offset as a record's only values, and reports whether it is like the last. */
    boolean hasAll(Map<String, ?> fields) {
        restart();
        boolean same = next(fields == null ? -1 : fields.size());
        if (fields != null) {
            for (Map.Entry<String, ?> field : fields.entrySet()) {
                same &= next(field.getKey()) & next(field.getValue());
            }
        }
        return same;
    }

    /** Does the same for headers. */
    boolean hasAll(Headers headers) {
        restart();
        boolean same = next(headers.size());
        for (Header header : headers) {
            same &= next(header.key()) & next(header.schema()) & next(header.value());
        }
        return same;
    }

    /** Puts the value in the next place, and reports whether it was there already. */
    boolean next(Object value) {
        if (place == last.length) {
            return false;
        }
        int at = place++;
        Object before = at < known ? last[at] : UNKNOWN;
        if (value == before) {
            return true;
        }
        known = Math.max(known, place);
        if (value instanceof String || value instanceof Long || value instanceof Integer) {
            last[at] = value;
            return value.equals(before);
        }
        last[at] = value == null || value instanceof Boolean || value instanceof ConnectSchema ? value : UNKNOWN;
        return false;
    }
}
