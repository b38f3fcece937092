package probe;

import java.io.File;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Semaphore;
import org.apache.kafka.connect.errors.ConnectException;
import org.slf4j.LoggerFactory;

/** Misbehaves when the test puts a file with the fault's name in the probe's folder. */
final class Faults {
    private static final int EXIT_CODE = 42;

    private final Map<String, String> settings;

    Faults(Map<String, String> settings) {
        this.settings = settings;
    }

    void strike(Calls calls) {
        if (file("exit").delete() || file("exit-always").exists()) {
            System.exit(EXIT_CODE);
        }
        if (file("out-of-memory").delete()) {
            List<byte[]> kept = new ArrayList<>();
            while (true) {
                kept.add(new byte[1 << 24]);
            }
        }
        if (file("hang").delete()) {
            calls.add("hangs");
            new Semaphore(0).acquireUninterruptibly();
        }
        if (file("leak").delete()) {
            String url = settings.get("url");
            LoggerFactory.getLogger(Faults.class).warn("logged {}", url);
            System.out.println("printed " + url);
            throw new ConnectException("thrown " + url);
        }
    }

    private File file(String name) {
        return new File(settings.get("folder"), name);
    }
}
