import java.util.ArrayList;
import java.util.List;

/**
 * Formats a broker's storage, unless that is done, and runs the broker: one JVM start instead of two.
 * Arguments: the properties file, then options for the format command.
 */
public final class FormatAndRun {
    public static void main(String[] args) {
        List<String> format = new ArrayList<>(List.of("format", "--ignore-formatted", "--config"));
        format.addAll(List.of(args));
        int code = kafka.tools.StorageTool.execute(format.toArray(new String[0]), System.out);
        if (code != 0) {
            System.exit(code);
        }
        kafka.Kafka.main(new String[] {args[0]});
    }
}
