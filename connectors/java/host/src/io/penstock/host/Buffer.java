package io.penstock.host;

import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.Map;
import org.apache.kafka.connect.errors.DataException;

/** A growing array of bytes, with the format's numbers and texts. */
final class Buffer {
    private static final int USUAL_BYTES = 256;
    private static final int LARGEST_KEPT = 8 << 20;

    private byte[] bytes = new byte[USUAL_BYTES];
    private int size;

    int size() {
        return size;
    }

    void truncate(int length) {
        size = length;
    }

    /** Returns the content, which the next write overwrites. */
    ByteBuffer take() {
        ByteBuffer content = ByteBuffer.wrap(bytes, 0, size);
        size = 0;
        if (bytes.length > LARGEST_KEPT) {
            bytes = new byte[USUAL_BYTES];
        }
        return content;
    }

    void tag(int value) {
        reserve(1);
        bytes[size++] = (byte) value;
    }

    void flag(boolean value) {
        tag(value ? 1 : 0);
    }

    void number(long value) {
        reserve(10);
        long rest = (value << 1) ^ (value >> 63);
        for (; (rest & ~0x7FL) != 0; rest >>>= 7) {
            bytes[size++] = (byte) (rest | 0x80);
        }
        bytes[size++] = (byte) rest;
    }

    /** Leaves room for {@link #fixedAt}, and returns its place. */
    int skipFixed() {
        reserve(Integer.BYTES);
        size += Integer.BYTES;
        return size - Integer.BYTES;
    }

    void fixedAt(int place, int value) {
        for (int i = 0; i < Integer.BYTES; i++) {
            bytes[place + i] = (byte) (value >> (24 - 8 * i));
        }
    }

    void bytes(byte[] value) {
        number(value == null ? -1 : value.length);
        if (value != null) {
            reserve(value.length);
            System.arraycopy(value, 0, bytes, size, value.length);
            size += value.length;
        }
    }

    void text(String value) {
        bytes(value == null ? null : value.getBytes(StandardCharsets.UTF_8));
    }

    /** Leaves out the settings that are null. */
    void settings(Map<String, String> settings) {
        number(settings.values().stream().filter(value -> value != null).count());
        settings.forEach((name, value) -> {
            if (value != null) {
                text(name);
                text(value);
            }
        });
    }

    void append(ByteBuffer content) {
        int count = content.remaining();
        reserve(count);
        content.get(content.position(), bytes, size, count);
        size += count;
    }

    private void reserve(int count) {
        if (count > bytes.length - size) {
            grow(count);
        }
    }

    /** This is apart from {@link #reserve}, so that the compiler inlines that. */
    private void grow(int count) {
        if (count > Wire.MAX_FRAME - size) {
            throw new DataException("more than 1 GiB cannot be passed to the worker at once: lower the connector's batch size");
        }
        bytes = Arrays.copyOf(bytes, (int) Math.min(Wire.MAX_FRAME, Math.max(size + count, 2L * bytes.length)));
    }
}
