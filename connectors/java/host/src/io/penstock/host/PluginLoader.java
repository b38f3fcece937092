package io.penstock.host;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.MalformedURLException;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Path;
import java.security.ProtectionDomain;
import java.util.Collections;
import java.util.Enumeration;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.regex.Pattern;

/** Loads one plugin. Its own classes come first, except those that it must share with the host. */
final class PluginLoader extends URLClassLoader {
    private static final String[] SHARED = {"java.", "javax.", "org.ietf.jgss.", "org.w3c.dom.", "org.xml.sax.", "org.slf4j.", "org.apache.kafka."};
    /** Kafka's own plugins are under a shared name too. */
    private static final Pattern KAFKAS_PLUGINS = Pattern.compile("org\\.apache\\.kafka\\.connect\\."
            + "(json|file|mirror|converters|transforms(?!\\.(Transformation|predicates\\.Predicate)$))\\..*");
    private static final Map<List<String>, PluginLoader> LOADERS = new ConcurrentHashMap<>();
    /** The classes of all plugins. No loader is ever dropped, so this keeps none alive. */
    private static final Queue<Class<?>> DEFINED = new ConcurrentLinkedQueue<>();

    static {
        registerAsParallelCapable();
    }

    private PluginLoader(List<String> classPath) {
        super(classPath.stream().map(PluginLoader::urlOf).toArray(URL[]::new), PluginLoader.class.getClassLoader());
    }

    static PluginLoader of(List<String> classPath) {
        return LOADERS.computeIfAbsent(classPath, path -> {
            PluginLoader loader = new PluginLoader(path);
            Preloader.start(loader, path);
            return loader;
        });
    }

    static String listClasses() {
        return ClassList.of(DEFINED);
    }

    static boolean isShared(String className) {
        for (String prefix : SHARED) { // a pattern or a stream is slow before it is compiled
            if (className.startsWith(prefix)) {
                return !className.startsWith("org.apache.kafka.connect.") || !KAFKAS_PLUGINS.matcher(className).matches();
            }
        }
        return false;
    }

    @Override
    protected Class<?> loadClass(String name, boolean resolve) throws ClassNotFoundException {
        synchronized (getClassLoadingLock(name)) {
            Class<?> loaded = findLoadedClass(name);
            if (loaded != null || isShared(name)) {
                return loaded != null ? loaded : super.loadClass(name, resolve);
            }
            try {
                Class<?> own = findClass(name);
                DEFINED.add(own);
                return own;
            } catch (ClassNotFoundException absent) {
                return getParent().loadClass(name);
            }
        }
    }

    /** The class's package must be defined already, from the same jar. */
    void defineIfAbsent(String name, byte[] bytes, ProtectionDomain domain) {
        synchronized (getClassLoadingLock(name)) {
            if (findLoadedClass(name) == null) {
                DEFINED.add(defineClass(name, bytes, 0, bytes.length, domain));
            }
        }
    }

    @Override
    public URL getResource(String name) {
        URL own = findResource(name);
        return own != null ? own : super.getResource(name);
    }

    /** A plugin's own services hide the host's, which may extend another copy of their library. */
    @Override
    public Enumeration<URL> getResources(String name) throws IOException {
        List<URL> found = Collections.list(findResources(name));
        if (found.isEmpty() || !name.startsWith("META-INF/services/")) {
            found.addAll(Collections.list(getParent().getResources(name)));
        }
        return Collections.enumeration(found);
    }

    private static URL urlOf(String path) {
        try {
            return Path.of(path).toUri().toURL();
        } catch (MalformedURLException e) {
            throw new UncheckedIOException(e);
        }
    }
}
