package probe;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardOpenOption;
import java.util.Map;
import java.util.TreeSet;

/** Writes a line for each call: the thread's ID, a tab, and what was called. */
final class Calls {
    private final String role;
    private final StringBuilder unwritten = new StringBuilder();
    private Path file;

    Calls(String role) {
        this.role = role;
    }

    /** Notes a start, whose settings name the folder to write in. Earlier calls have waited. */
    synchronized void start(Map<String, String> settings) {
        file = Path.of(settings.get("folder"), role);
        add("start " + new TreeSet<>(settings.keySet()));
    }

    synchronized void add(String call) {
        Thread thread = Thread.currentThread();
        boolean ownLoader = thread.getContextClassLoader() == Calls.class.getClassLoader();
        unwritten.append(thread.getId()).append('\t').append(call);
        unwritten.append(ownLoader ? "\n" : " without the plugin's class loader\n");
        if (file == null) {
            return;
        }
        try {
            Files.writeString(file, unwritten, StandardOpenOption.CREATE, StandardOpenOption.APPEND);
            unwritten.setLength(0);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }
}
