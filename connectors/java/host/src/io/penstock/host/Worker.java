package io.penstock.host;

import java.io.IOException;
import java.util.Collection;
import java.util.Collections;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Function;
import org.apache.kafka.connect.errors.ConnectException;
import org.apache.kafka.connect.errors.RetriableException;
import org.apache.kafka.connect.storage.OffsetStorageReader;

/** A job's calls to the worker. Any thread may make them. */
final class Worker implements OffsetStorageReader {
    private Connection connection;

    synchronized void attach(Connection turnedAround) {
        connection = turnedAround;
    }

    synchronized void close() {
        if (connection != null) {
            Log.close(connection);
            connection = null;
        }
    }

    synchronized <T> T ask(String name, Consumer<Encoder> arguments, Function<Decoder, T> result) {
        if (connection == null) {
            throw new ConnectException("the worker has stopped this connector or task");
        }
        try {
            connection.out.begin().body.text(name);
            arguments.accept(connection.out);
            connection.send(Wire.OK);
            return switch (connection.receive()) {
                case Wire.OK -> result.apply(connection.in);
                case Wire.RETRIABLE -> throw new RetriableException(connection.in.text());
                default -> throw new ConnectException(connection.in.text());
            };
        } catch (IOException e) {
            close();
            throw new ConnectException("the worker has stopped this connector or task", e);
        }
    }

    void tell(String name, Consumer<Encoder> arguments) {
        ask(name, arguments, in -> null);
    }

    @Override
    public <T> Map<String, Object> offset(Map<String, T> partition) {
        return offsets(Collections.singletonList(partition)).get(partition);
    }

    @Override
    public <T> Map<Map<String, T>, Map<String, Object>> offsets(Collection<Map<String, T>> partitions) {
        List<Map<String, T>> asked = partitions.stream().toList();
        return ask("offsets", out -> {
            out.body.number(asked.size());
            asked.forEach(out::fields);
        }, in -> {
            Map<Map<String, T>, Map<String, Object>> offsets = new HashMap<>();
            asked.forEach(partition -> offsets.put(partition, in.fields()));
            return offsets;
        });
    }
}
