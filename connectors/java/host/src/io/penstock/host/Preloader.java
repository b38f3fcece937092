package io.penstock.host;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;

/**
 * Loads the classes that a plugin needed at an earlier start, on another core and ahead of the
 * plugin's own thread. It initializes none, so no plugin code runs.
 */
final class Preloader {
    private Preloader() {}

    /** Starts on the {@link ClassList} that the worker has kept, if there is one. */
    static void start(ClassLoader loader, List<String> classPath) {
        String list = System.getProperty("penstock.host.preload");
        if (list != null) {
            Host.daemon("preloader", () -> load(Path.of(list), loader, classPath));
        }
    }

    static void load(Path list, ClassLoader loader, List<String> classPath) {
        try {
            for (String name : ClassList.namesIn(Files.readAllLines(list), classPath)) {
                loader.loadClass(name);
            }
        } catch (IOException | ClassNotFoundException | SecurityException | LinkageError e) {
            Log.write(Log.DEBUG, Preloader.class.getName(), "The plugin will load its other classes itself", e);
        }
    }
}
