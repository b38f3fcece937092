package io.penstock.host;

import java.util.HashMap;
import java.util.Map;
import java.util.Objects;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.source.TransactionContext;

/** Where a source has asked for its transactions to end. */
final class Boundaries implements TransactionContext {
    static final byte NONE = 0;
    static final byte COMMIT = 1;
    static final byte ABORT = 2;

    private final Map<SourceRecord, Byte> afterRecords = new HashMap<>();
    private byte afterBatch = NONE;

    @Override
    public synchronized void commitTransaction() {
        afterBatch = combine(afterBatch, COMMIT);
    }

    @Override
    public synchronized void commitTransaction(SourceRecord record) {
        afterRecords.merge(Objects.requireNonNull(record), COMMIT, Boundaries::combine);
    }

    @Override
    public synchronized void abortTransaction() {
        afterBatch = combine(afterBatch, ABORT);
    }

    @Override
    public synchronized void abortTransaction(SourceRecord record) {
        afterRecords.merge(Objects.requireNonNull(record), ABORT, Boundaries::combine);
    }

    synchronized byte after(SourceRecord record) {
        Byte asked = afterRecords.isEmpty() ? null : afterRecords.remove(record); // hashing a record is slow
        return asked == null ? NONE : asked;
    }

    synchronized byte afterBatch() {
        byte asked = afterBatch;
        afterBatch = NONE;
        return asked;
    }

    private static byte combine(byte earlier, byte asked) {
        if (earlier != NONE && earlier != asked) {
            throw new IllegalStateException("the task asked both to commit and to abort the same transaction");
        }
        return asked;
    }
}
