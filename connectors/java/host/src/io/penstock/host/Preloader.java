package io.penstock.host;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.ProtectionDomain;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.jar.JarFile;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;

/**
 * Loads the classes that a plugin needed at an earlier start, on another core and ahead of the
 * plugin's own thread. It initializes none, so no plugin code runs.
 */
final class Preloader implements AutoCloseable {
    private final PluginLoader loader;
    private final Map<String, JarFile> jars = new HashMap<>();
    /** By jar and package, once the loader has defined that package and found it unsigned. */
    private final Map<String, ProtectionDomain> domains = new HashMap<>();

    private Preloader(PluginLoader loader) {
        this.loader = loader;
    }

    /** Starts on the {@link ClassList} that the worker has kept, if there is one. */
    static void start(PluginLoader loader, List<String> classPath) {
        String list = System.getProperty("penstock.host.preload");
        if (list != null) {
            Host.daemon("preloader", () -> load(Path.of(list), loader, classPath));
        }
    }

    static void load(Path list, PluginLoader loader, List<String> classPath) {
        try (Preloader preloader = new Preloader(loader)) {
            for (ClassList.Entry entry : ClassList.entriesIn(Files.readString(list), classPath)) {
                preloader.load(entry);
            }
        } catch (IOException | ClassNotFoundException | SecurityException | LinkageError e) {
            Log.write(Log.DEBUG, Preloader.class.getName(), "The plugin will load its other classes itself", e);
        }
    }

    /** Reads straight from the listed jar where it can, since searching all jars costs as much again. */
    private void load(ClassList.Entry entry) throws IOException, ClassNotFoundException {
        String name = entry.name().replace('/', '.');
        String place = entry.jar() + "!" + entry.name().substring(0, entry.name().lastIndexOf('/') + 1);
        ProtectionDomain domain = domains.get(place);
        byte[] bytes = domain == null ? null : read(entry);
        if (bytes != null) {
            loader.defineIfAbsent(name, bytes, domain);
            return;
        }
        Class<?> loaded = loader.loadClass(name);
        if (loaded.getClassLoader() == loader && loaded.getSigners() == null && ClassList.jarOf(loaded).equals(entry.jar())) {
            domains.put(place, loaded.getProtectionDomain());
        }
    }

    /** Returns null if the jar lacks the class. */
    private byte[] read(ClassList.Entry entry) throws IOException {
        JarFile jar = jars.get(entry.jar());
        if (jar == null) {
            jar = new JarFile(new File(entry.jar()), false, ZipFile.OPEN_READ, JarFile.runtimeVersion());
            jars.put(entry.jar(), jar);
        }
        ZipEntry file = jar.getEntry(entry.name() + ".class");
        if (file == null) {
            return null;
        }
        try (InputStream in = jar.getInputStream(file)) {
            return in.readNBytes((int) file.getSize());
        }
    }

    @Override
    public void close() {
        jars.values().forEach(Log::close);
    }
}
