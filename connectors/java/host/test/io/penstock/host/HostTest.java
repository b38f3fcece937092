package io.penstock.host;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.io.IOException;
import java.net.StandardProtocolFamily;
import java.net.UnixDomainSocketAddress;
import java.nio.channels.ServerSocketChannel;
import java.nio.channels.SocketChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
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
        Path list = Files.write(folder.getRoot().toPath().resolve("list"), List.of(
                "java/lang/Object id: 1",
                "a/Own$Inner id: 2 super: 1 source: /own.jar",
                "b/Other id: 3 super: 1 source: /other/own.jar",
                "a/Missing id: 4 super: 1 source: /own.jar",
                "a/Later id: 5 super: 1 source: /own.jar"));
        List<String> asked = new ArrayList<>();
        Preloader.load(list, new ClassLoader() {
            @Override
            public Class<?> loadClass(String name) throws ClassNotFoundException {
                asked.add(name);
                return name.equals("a.Missing") ? super.loadClass(name) : Object.class;
            }
        }, List.of("/own.jar"));
        assertEquals(List.of("a.Own$Inner", "a.Missing"), asked);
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
