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
    private final List<String> classPath;
    private final Map<String, JarFile> jars = new HashMap<>();
    /** By jar and package, once the loader has defined that package and found it unsigned. */
    private final Map<String, ProtectionDomain> domains = new HashMap<>();

    private Preloader(PluginLoader loader, List<String> classPath) {
        this.loader = loader;
        this.classPath = classPath;
    }

    /** Starts on the {@link ClassList} that the worker has kept, if there is one. */
    static void start(PluginLoader loader, List<String> classPath) {
        String list = System.getProperty("penstock.host.preload");
        if (list != null) {
            Host.daemon("preloader", () -> load(Path.of(list), loader, classPath));
        }
    }

    static void load(Path list, PluginLoader loader, List<String> classPath) {
        try (Preloader preloader = new Preloader(loader, classPath)) {
            for (ClassList.Entry entry : ClassList.entriesIn(Files.readString(list), classPath)) {
                preloader.load(entry);
            }
        } catch (IOException | ClassNotFoundException | SecurityException | LinkageError e) {
            Log.write(Log.DEBUG, Preloader.class.getName(), "The plugin will load its other classes itself", e);
        }
    }

    /** Reads straight from the jar where it can, since the loader's way through URLs costs as much again. */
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

    /** Returns null unless the listed jar is the first that has the class: the list may be old, or another loader's. */
    private byte[] read(ClassList.Entry entry) throws IOException {
        String name = entry.name() + ".class";
        for (String path : classPath) {
            JarFile jar = open(path);
            ZipEntry file = jar.getEntry(name);
            if (file == null) {
                continue;
            }
            try (InputStream in = jar.getInputStream(file)) {
                return path.equals(entry.jar()) ? in.readNBytes((int) file.getSize()) : null;
            }
        }
        return null;
    }

    private JarFile open(String path) throws IOException {
        JarFile jar = jars.get(path);
        if (jar == null) {
            jar = new JarFile(new File(path), false, ZipFile.OPEN_READ, JarFile.runtimeVersion());
            jars.put(path, jar);
        }
        return jar;
    }

    @Override
    public void close() {
        jars.values().forEach(Log::close);
    }
}
