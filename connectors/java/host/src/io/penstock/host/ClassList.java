package io.penstock.host;

import java.net.URI;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;

/**
 * Lists the plugins' classes for {@code -Xshare:dump}. Java 17's own list leaves out those of a
 * custom loader. Each needs its jar, and the numbers of supertypes on earlier lines.
 */
final class ClassList {
    private static final int LEFT_OUT = -1;
    /** The JVM's own list comes first, and may number its lines too. */
    private static final int FIRST_ID = 1_000_000;
    private static final String SOURCE = " source: ";

    private final Map<Class<?>, Integer> ids = new HashMap<>();
    private final Set<String> pluginNames = new HashSet<>();
    private final StringBuilder lines = new StringBuilder();

    /** The name has slashes, as in the jar. */
    record Entry(String name, String jar) {}

    private ClassList() {}

    static String of(Iterable<Class<?>> classes) {
        ClassList list = new ClassList();
        classes.forEach(list::idOf);
        return list.lines.toString();
    }

    /** Returns the classes of a list that came from these jars. */
    static List<Entry> entriesIn(String list, List<String> jars) {
        Set<String> wanted = new HashSet<>(jars);
        List<Entry> entries = new ArrayList<>();
        for (String line : list.split("\n")) {
            int source = line.indexOf(SOURCE);
            String jar = source < 0 ? "" : line.substring(source + SOURCE.length());
            if (wanted.contains(jar)) {
                entries.add(new Entry(line.substring(0, line.indexOf(' ')), jar));
            }
        }
        return entries;
    }

    static String jarOf(Class<?> type) {
        return URI.create(type.getProtectionDomain().getCodeSource().getLocation().toString()).getPath();
    }

    private int idOf(Class<?> type) {
        if (!ids.containsKey(type)) {
            String origin = type.getClassLoader() instanceof PluginLoader ? originOf(type) : "";
            int id = origin == null ? LEFT_OUT : FIRST_ID + ids.size();
            ids.put(type, id);
            if (id != LEFT_OUT) {
                lines.append(type.getName().replace('.', '/')).append(" id: ").append(id).append(origin).append('\n');
            }
        }
        return ids.get(type);
    }

    /** Returns null for a class that an archive cannot hold, such as the second of one name. */
    private String originOf(Class<?> type) {
        String jar = jarOf(type);
        int parent = idOf(type.isInterface() ? Object.class : type.getSuperclass());
        if (parent == LEFT_OUT || !jar.endsWith(".jar") || jar.chars().anyMatch(Character::isWhitespace)) {
            return null;
        }
        StringBuilder origin = new StringBuilder(" super: ").append(parent);
        String separator = " interfaces: ";
        for (Class<?> implemented : type.getInterfaces()) {
            if (idOf(implemented) == LEFT_OUT) {
                return null;
            }
            origin.append(separator).append(idOf(implemented));
            separator = " ";
        }
        return pluginNames.add(type.getName()) ? origin.append(SOURCE).append(jar).toString() : null;
    }
}
