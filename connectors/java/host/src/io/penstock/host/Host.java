package io.penstock.host;

import java.io.IOException;
import java.io.OutputStream;
import java.lang.management.ManagementFactory;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.text.DecimalFormatSymbols;
import java.util.Arrays;
import java.util.Calendar;

/**
 * Runs Kafka Connect plugins for a Penstock worker, which is its parent process.
 *
 * <p>The worker opens connections to a Unix socket, and each gets a thread: see {@link Server}.
 * Standard output and standard error go to the worker's log.
 */
public final class Host {
    private static final int EXIT_HOOKS_MILLIS = 2000;
    private static final int EXIT_STUCK = 70;

    private Host() {}

    /** Listens on the socket that the one argument names. */
    public static void main(String[] args) throws IOException {
        daemon("worker-watch", Host::haltWithWorker);
        daemon("warm-up", Host::warmUp);
        Runtime.getRuntime().addShutdownHook(new Thread(Host::explainExit));
        try (ServerSocketChannel listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX)) {
            listener.bind(UnixDomainSocketAddress.of(args[0]));
            Log.ready();
            while (true) {
                SocketChannel channel = listener.accept();
                daemon("connection", new Server(new Connection(channel)));
            }
        }
    }

    static void daemon(String name, Runnable work) {
        Thread thread = new Thread(work, name);
        thread.setDaemon(true);
        thread.start();
    }

    /** Does on another core what is slow the first time, and what most plugins need as they start. */
    private static void warmUp() {
        ClassLoader.getSystemResource("no-such-file"); // opens all of Kafka's jars
        DecimalFormatSymbols.getInstance(); // these two read the locale's data
        Calendar.getInstance();
        // JMX would load the log manager, and the user's may be in a plugin's jar.
        if (System.getProperty("java.util.logging.manager") == null && ModuleLayer.boot().findModule("java.management").isPresent()) {
            ManagementFactory.getPlatformMBeanServer();
        }
    }

    /** Standard input carries nothing, and ends when the worker does. */
    private static void haltWithWorker() {
        try {
            System.in.transferTo(OutputStream.nullOutputStream());
        } catch (IOException e) {
            System.err.println(e);
        }
        Runtime.getRuntime().halt(0);
    }

    /** Says who called exit, and keeps a plugin's shutdown hook from holding the JVM half alive. */
    private static void explainExit() {
        for (StackTraceElement[] stack : Thread.getAllStackTraces().values()) {
            Arrays.stream(stack)
                    .dropWhile(frame -> !frame.getClassName().equals("java.lang.Runtime"))
                    .filter(frame -> !frame.getClassName().startsWith("java."))
                    .findFirst()
                    .ifPresent(frame -> System.err.println("System.exit was called by " + frame));
        }
        daemon("exit-watch", () -> {
            try {
                Thread.sleep(EXIT_HOOKS_MILLIS);
            } catch (InterruptedException e) {
                Thread.currentThread().interrupt();
            }
            Runtime.getRuntime().halt(EXIT_STUCK);
        });
    }
}
