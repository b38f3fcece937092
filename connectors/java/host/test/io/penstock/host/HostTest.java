package io.penstock.host;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.io.InputStream;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Collections;
import java.util.List;
import java.util.stream.Stream;
import java.util.zip.ZipEntry;
import java.util.zip.ZipFile;
import java.util.zip.ZipOutputStream;
import org.apache.kafka.connect.source.SourceRecord;
import org.junit.Rule;
import org.junit.Test;
import org.junit.rules.TemporaryFolder;

/** Tests the parts around the codec. */
public class HostTest {
    @Rule
    public TemporaryFolder folder = new TemporaryFolder();

    @Test(timeout = 60_000)
    public void anInterruptNeitherClosesAConnectionNorIsLost() throws IOException {
        UnixDomainSocketAddress address = UnixDomainSocketAddress.of(folder.getRoot().toPath().resolve("socket"));
        try (ServerSocketChannel listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX).bind(address);
                Connection near = new Connection(SocketChannel.open(address));
                Connection far = new Connection(listener.accept())) {
            Host.daemon("server", new Server(far));
            Thread.currentThread().interrupt();
            near.out.begin().body.text("x".repeat(3 << 20));
            near.send(Wire.OK);
            assertEquals(Wire.FAILED, near.receive());
            assertTrue(Thread.interrupted());
        }
    }

    @Test
    public void pluginsShareOnlyTheApi() {
        for (String shared : List.of("org.slf4j.Logger", "org.apache.kafka.connect.transforms.Transformation", "javax.sql.DataSource")) {
            assertTrue(shared, PluginLoader.isShared(shared));
        }
        for (String own : List.of("com.fasterxml.jackson.core.JsonParser", "org.apache.kafka.connect.json.JsonConverter", "javassist.CtClass")) {
            assertFalse(own, PluginLoader.isShared(own));
        }
    }

    @Test
    public void aPluginsServicesHideTheHosts() throws IOException {
        String service = "META-INF/services/com.fasterxml.jackson.databind.Module";
        assertTrue(getClass().getClassLoader().getResources(service).hasMoreElements());
        Path own = folder.getRoot().toPath().resolve(service);
        Files.createDirectories(own.getParent());
        Files.createFile(own);
        ClassLoader loader = PluginLoader.of(List.of(folder.getRoot().getPath()));
        assertEquals(List.of(own.toUri().toURL()), Collections.list(loader.getResources(service)));
    }

    @Test
    public void onlyAPluginsOwnClassesArePreloadedUpToAMissingOne() throws IOException {
        String jar = ClassList.jarOf(Test.class);
        Path list = Files.write(folder.getRoot().toPath().resolve("list"), List.of(
                "java/lang/Object id: 1",
                "org/junit/Assert id: 2 super: 1 source: " + jar,
                "org/junit/Assume id: 3 super: 1 source: " + jar,
                "org/junit/Assume id: 3 super: 1 source: " + jar,
                "org/junit/Before id: 4 super: 1 source: /other" + jar,
                "org/junit/runner/Result id: 5 super: 1 source: " + jar,
                "org/junit/Missing id: 6 super: 1 source: " + jar,
                "org/junit/After id: 7 super: 1 source: " + jar));
        Preloader.load(list, PluginLoader.of(List.of(jar)), List.of(jar));
        assertEquals(List.of("org/junit/Assert", "org/junit/Assume", "org/junit/runner/Result"),
                ClassList.entriesIn(PluginLoader.listClasses(), List.of(jar)).stream().map(ClassList.Entry::name).toList());
    }

    @Test
    public void theFirstJarWithAClassWinsWhateverTheListSays() throws IOException, ClassNotFoundException {
        String patch = jarWith("org/junit/Ignore.class");
        String main = jarWith("org/junit/Rule.class", "org/junit/Ignore.class", "org/junit/ClassRule.class");
        Path list = Files.write(folder.getRoot().toPath().resolve("list"),
                Stream.of("Rule", "Ignore", "ClassRule").map(name -> "org/junit/" + name + " id: 2 super: 1 source: " + main).toList());
        PluginLoader loader = PluginLoader.of(List.of(patch, main));
        Preloader.load(list, loader, List.of(patch, main));
        assertEquals(List.of(main, patch, main),
                ClassList.entriesIn(PluginLoader.listClasses(), List.of(patch, main)).stream().map(ClassList.Entry::jar).toList());
        assertEquals(patch, ClassList.jarOf(loader.loadClass("org.junit.Ignore")));
    }

    @Test
    public void aCopyThatDiffersFromTheJarIsNotLoaded() throws IOException {
        String jar = jarWith("org/junit/BeforeClass.class", "org/junit/AfterClass.class", "org/junit/FixMethodOrder.class");
        List<String> names = List.of("org/junit/BeforeClass", "org/junit/AfterClass", "org/junit/FixMethodOrder");
        Path list = Files.write(folder.getRoot().toPath().resolve("list"), names.stream().map(name -> name + " id: 2 source: " + jar).toList());
        try (ZipFile in = new ZipFile(jar); ZipOutputStream copies = new ZipOutputStream(Files.newOutputStream(Path.of(list + ".zip")))) {
            copies.putNextEntry(new ZipEntry("org/junit/AfterClass.class"));
            copies.write(new byte[(int) in.getEntry("org/junit/AfterClass.class").getSize()]);
            copies.putNextEntry(new ZipEntry("org/junit/FixMethodOrder.class"));
            in.getInputStream(in.getEntry("org/junit/FixMethodOrder.class")).transferTo(copies);
        }
        Preloader.load(list, PluginLoader.of(List.of(jar)), List.of(jar));
        assertEquals(names, ClassList.entriesIn(PluginLoader.listClasses(), List.of(jar)).stream().map(ClassList.Entry::name).toList());
    }

    private String jarWith(String... classFiles) throws IOException {
        Path path = Files.createTempFile(folder.getRoot().toPath(), "classes", ".jar");
        try (ZipOutputStream jar = new ZipOutputStream(Files.newOutputStream(path))) {
            for (String name : classFiles) {
                jar.putNextEntry(new ZipEntry(name));
                try (InputStream in = Test.class.getClassLoader().getResourceAsStream(name)) {
                    in.transferTo(jar);
                }
            }
        }
        return path.toString();
    }

    @Test
    public void aBoundaryCountsOnce() {
        Boundaries boundaries = new Boundaries();
        SourceRecord record = new SourceRecord(null, null, "topic", null, "value");
        boundaries.abortTransaction(record);
        boundaries.commitTransaction();
        assertThrows(IllegalStateException.class, boundaries::abortTransaction);
        assertEquals(List.of(Boundaries.ABORT, Boundaries.NONE), List.of(boundaries.after(record), boundaries.after(record)));
        assertEquals(List.of(Boundaries.COMMIT, Boundaries.NONE), List.of(boundaries.afterBatch(), boundaries.afterBatch()));
    }
}
