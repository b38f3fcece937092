import com.fasterxml.jackson.core.type.TypeReference;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.util.List;
import java.util.Map;
import java.util.function.Supplier;
import org.sourcelab.kafka.connect.apiclient.Configuration;
import org.sourcelab.kafka.connect.apiclient.KafkaConnectClient;
import org.sourcelab.kafka.connect.apiclient.request.dto.ConnectorPluginConfigDefinition;
import org.sourcelab.kafka.connect.apiclient.request.dto.NewConnectorDefinition;
import org.sourcelab.kafka.connect.apiclient.request.post.PostConnectorRestart;

/** Takes a connector through its life with sourcelab's client: Life URL CONFIG. */
public class Life {
    private static final String NAME = "from java";

    public static void main(String[] args) throws Exception {
        var client = new KafkaConnectClient(new Configuration(args[0]));
        Map<String, String> config = new ObjectMapper().readValue(args[1], new TypeReference<>() {});
        Supplier<Object> tasks =
            () -> client.getConnectorStatus(NAME).getTasks().stream().map(task -> task.getState()).toList();

        expect(client.getConnectServerVersion().getKafkaClusterId().isEmpty(), false);
        // AKHQ builds its forms like this.
        for (var plugin : client.getConnectorPlugins()) {
            String name = plugin.getClassName();
            var form = client.validateConnectorPluginConfig(new ConnectorPluginConfigDefinition(
                name.substring(name.lastIndexOf('.') + 1), Map.of("connector.class", name, "topics", "t")));
            expect(form.getConfigs().stream().anyMatch(c -> c.getDefinition().getName().equals("tasks.max")), true);
        }

        var verdict = client.validateConnectorPluginConfig(new ConnectorPluginConfigDefinition("MirrorSourceConnector", config));
        expect(verdict.getConfigs().stream().anyMatch(c -> c.getDefinition().getName().equals("tasks.mxa")
            && c.getDefinition().getDocumentation().contains("did you mean tasks.max")), true);

        expect(client.addConnector(new NewConnectorDefinition(NAME, config)).getName(), NAME);
        until(tasks, List.of("RUNNING"));
        expect(client.getConnectors().contains(NAME), true);
        expect(client.getConnectorsWithAllExpandedMetadata().getStatusForConnector(NAME).getType(), "source");
        expect(client.getConnectorTasks(NAME).size(), 1);
        expect(client.getConnectorTaskStatus(NAME, 0).getState(), "RUNNING");
        until(() -> client.getConnectorTopics(NAME).getTopics(), List.of("east.orders"));
        expect(client.resetConnectorTopics(NAME), true);

        expect(client.restartConnectorTask(NAME, 0), true);
        expect(client.restartConnector(new PostConnectorRestart(NAME).withIncludeTasks(true)), true);
        expect(client.pauseConnector(NAME), true);
        until(tasks, List.of("PAUSED"));
        expect(client.resumeConnector(NAME), true);
        until(tasks, List.of("RUNNING"));
        config.put("tasks.max", "2");
        client.updateConnectorConfig(NAME, config);
        expect(client.getConnector(NAME).getConfig().get("tasks.max"), "2");

        expect(client.deleteConnector(NAME), true);
        expect(client.getConnectors().contains(NAME), false);
        System.out.println("done");
    }

    private static void until(Supplier<Object> read, Object wanted) throws InterruptedException {
        long deadline = System.nanoTime() + 120_000_000_000L;
        while (!read.get().equals(wanted)) {
            if (System.nanoTime() - deadline > 0) {
                expect(read.get(), wanted);
            }
            Thread.sleep(50);
        }
    }

    private static void expect(Object got, Object wanted) {
        if (!got.equals(wanted)) {
            throw new AssertionError("got " + got + ", want " + wanted);
        }
    }
}
