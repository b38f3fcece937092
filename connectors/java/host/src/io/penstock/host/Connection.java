package io.penstock.host;

import java.io.Closeable;
import java.io.EOFException;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.channels.SelectionKey;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.util.Arrays;

/**
 * Exchanges frames with the worker, on one thread at a time.
 *
 * <p>The channel does not block, because an interrupt would close one that does, and plugins
 * interrupt the threads that call them.
 */
final class Connection implements Closeable {
    private static final int USUAL_BYTES = 16 << 10;
    private static final int LARGEST_KEPT = 4 << 20;
    /** The JDK copies each read and write through a native buffer of its size, and keeps that. */
    private static final int LARGEST_TRANSFER = 256 << 10;

    final Encoder out = new Encoder();
    final Decoder in = new Decoder();

    private final SocketChannel channel;
    private final Selector selector;
    private final SelectionKey key;
    private byte[] received = new byte[USUAL_BYTES];

    Connection(SocketChannel channel) throws IOException {
        this.channel = channel;
        channel.configureBlocking(false);
        selector = Selector.open();
        key = channel.register(selector, SelectionKey.OP_READ);
    }

    /** Reads a frame into {@link #in}, and returns its kind. The two sides take turns, so no other follows it. */
    byte receive() throws IOException {
        if (received.length > LARGEST_KEPT) {
            received = new byte[USUAL_BYTES];
        }
        int size = Wire.HEADER;
        await(SelectionKey.OP_READ);
        for (int have = 0; have < size;) {
            int count = channel.read(ByteBuffer.wrap(received, have, Math.min(received.length - have, LARGEST_TRANSFER)));
            if (count < 0) {
                throw new EOFException("the worker closed the connection");
            } else if (count == 0) {
                await(SelectionKey.OP_READ);
            }
            have += count;
            if (have >= Wire.HEADER) {
                size = ByteBuffer.wrap(received).getInt();
            }
            if (size > received.length) {
                received = Arrays.copyOf(received, size);
            }
        }
        return in.begin(received);
    }

    /** Sends what was written to {@link #out}. */
    void send(byte kind) throws IOException {
        ByteBuffer frame = out.finish(kind);
        for (int end = frame.limit(); frame.position() < end;) {
            if (channel.write(frame.limit(Math.min(end, frame.position() + LARGEST_TRANSFER))) == 0) {
                await(SelectionKey.OP_WRITE);
            }
        }
    }

    private void await(int operation) throws IOException {
        key.interestOps(operation);
        boolean interrupted = Thread.interrupted();
        while (selector.select(ready -> {}) == 0) {
            interrupted |= Thread.interrupted();
        }
        if (interrupted) {
            Thread.currentThread().interrupt();
        }
    }

    @Override
    public void close() throws IOException {
        try (selector) {
            channel.close();
        }
    }
}
