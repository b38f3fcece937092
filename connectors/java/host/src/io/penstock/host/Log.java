package io.penstock.host;

import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.nio.charset.StandardCharsets;

/**
 * Sends log entries to the worker, a line each on standard error.
 *
 * <p>A line is the byte 1, and then level, logger, connector, task and message, with tabs between
 * them. The byte 2 stands for a line break. Levels have the numbers of Go's log/slog.
 */
final class Log {
    static final int TRACE = -8;
    static final int DEBUG = -4;
    static final int INFO = 0;
    static final int WARN = 4;
    static final int ERROR = 8;

    private static final PrintStream OUT = new PrintStream(new FileOutputStream(FileDescriptor.err));
    private static final ThreadLocal<String> CONTEXT = new InheritableThreadLocal<>();
    private static volatile int threshold = INFO;

    private Log() {}

    /** Tells the worker that the socket is open. */
    static void ready() {
        OUT.print("\1ready\n");
    }

    static void setLevel(int level) {
        threshold = level;
    }

    static boolean isEnabled(int level) {
        return level >= threshold;
    }

    /** Names the connector and task of this thread, and of those that it starts. */
    static void setContext(String connector, int task) {
        CONTEXT.set(connector + "\t" + task);
    }

    static void error(String message, Throwable cause) {
        write(ERROR, Host.class.getName(), message, cause);
    }

    /** Closes something whose failure can only be logged. */
    static void close(AutoCloseable closeable) {
        try {
            closeable.close();
        } catch (Exception e) {
            error("Closing " + closeable.getClass().getName() + " failed", e);
        }
    }

    static void write(int level, String logger, String message, Throwable cause) {
        StringWriter text = new StringWriter().append(message);
        if (cause != null) {
            cause.printStackTrace(new PrintWriter(text.append('\n')));
        }
        String context = CONTEXT.get() == null ? "\t-1" : CONTEXT.get();
        String line = "\1" + level + "\t" + logger + "\t" + context + "\t" + text.toString().stripTrailing().replace('\n', '\2');
        OUT.writeBytes((line + "\n").getBytes(StandardCharsets.UTF_8));
    }
}
