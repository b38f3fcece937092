import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.json.JsonConverter;
import org.apache.kafka.connect.storage.Converter;

/** Reads a file of cases, one a line, and prints what Confluent's AvroConverter makes of each. */
public class AvroDriver {
    /** Takes the file, the converter's class and the registry's URL. */
    public static void main(String[] args) throws Exception {
        PrintStream out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        Converter json = new JsonConverter();
        json.configure(Map.of("replace.null.with.default", "false"), false);
        for (String line : Files.readAllLines(Path.of(args[0]))) {
            JsonNode c = Driver.JSON.readTree(line);
            String topic = c.get("topic").asText();
            SchemaAndValue given = Driver.data(c.path("value"));
            Map<String, String> settings = new HashMap<>(Driver.under(c.path("config"), ""));
            settings.put("schema.registry.url", args[2]);
            // A converter for each case, since this release lets its cache of schemas change what it writes.
            Converter avro = (Converter) Class.forName(args[1]).getConstructor().newInstance();
            avro.configure(settings, false);
            ObjectNode outcome = Driver.JSON.createObjectNode();
            try {
                if (c.has("value")) outcome.put("written", avro.fromConnectData(topic + "-java", given.schema(), given.value()));
                SchemaAndValue read = avro.toConnectData(topic, c.get("ours").binaryValue());
                if (!c.has("recursive")) outcome.put("read", json.fromConnectData(topic, read.schema(), read.value()));
                outcome.put("rewritten", avro.fromConnectData(topic + "-java-again", read.schema(), read.value()));
            } catch (RuntimeException e) {
                outcome.put("failed", e + ": " + e.getCause());
            }
            out.println(Driver.JSON.writeValueAsString(outcome));
        }
        out.flush();
    }
}
