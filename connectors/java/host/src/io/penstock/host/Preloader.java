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
import java.util.zip.CRC32;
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
    /** The worker's uncompressed copies of the listed classes, or null. */
    private final ZipFile copies;

    private Preloader(PluginLoader loader, List<String> classPath, ZipFile copies) {
        this.loader = loader;
        this.classPath = classPath;
        this.copies = copies;
    }

    /** Starts on the {@link ClassList} that the worker has kept, if there is one. */
    static void start(PluginLoader loader, List<String> classPath) {
        String list = System.getProperty("penstock.host.preload");
        if (list != null) {
            Host.daemon("preloader", () -> load(Path.of(list), loader, classPath));
        }
    }

    static void load(Path list, PluginLoader loader, List<String> classPath) {
        try (Preloader preloader = new Preloader(loader, classPath, copiesFor(list))) {
            for (ClassList.Entry entry : ClassList.entriesIn(Files.readString(list), classPath)) {
                preloader.load(entry);
            }
        } catch (IOException | ClassNotFoundException | SecurityException | LinkageError e) {
            Log.write(Log.DEBUG, Preloader.class.getName(), "The plugin will load its other classes itself", e);
        }
    }

    private static ZipFile copiesFor(Path list) {
        try {
            return new ZipFile(list + ".zip");
        } catch (IOException missingOrDamaged) {
            return null;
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
            if (!path.equals(entry.jar())) {
                return null;
            }
            byte[] copy = copyOf(file);
            return copy != null ? copy : read(jar, file);
        }
        return null;
    }

    /** Returns null unless the copy has the size and the checksum that the jar gives. */
    private byte[] copyOf(ZipEntry original) {
        ZipEntry file = copies == null ? null : copies.getEntry(original.getName());
        if (file == null || file.getSize() != original.getSize()) {
            return null;
        }
        try {
            byte[] bytes = read(copies, file);
            CRC32 checksum = new CRC32();
            checksum.update(bytes);
            return checksum.getValue() == original.getCrc() ? bytes : null;
        } catch (IOException damaged) {
            return null;
        }
    }

    private static byte[] read(ZipFile zip, ZipEntry file) throws IOException {
        try (InputStream in = zip.getInputStream(file)) {
            byte[] bytes = new byte[(int) file.getSize()];
            in.readNBytes(bytes, 0, bytes.length);
            return bytes;
        }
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
        if (copies != null) {
            Log.close(copies);
        }
    }
}
