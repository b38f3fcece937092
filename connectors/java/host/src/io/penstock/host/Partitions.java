package io.penstock.host;

import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.common.TopicPartition;

/** Reads and writes a sink's partitions and offsets. */
final class Partitions {
    private Partitions() {}

    static List<TopicPartition> read(Decoder in) {
        List<TopicPartition> partitions = new ArrayList<>();
        for (int left = in.count(); left > 0; left--) {
            partitions.add(new TopicPartition(in.text(), in.count()));
        }
        return partitions;
    }

    static Map<TopicPartition, OffsetAndMetadata> readOffsets(Decoder in) {
        Map<TopicPartition, OffsetAndMetadata> offsets = new HashMap<>();
        for (TopicPartition partition : read(in)) {
            offsets.put(partition, new OffsetAndMetadata(in.number()));
        }
        return offsets;
    }

    static void write(Collection<TopicPartition> partitions, Encoder out) {
        out.body.number(partitions.size());
        for (TopicPartition partition : partitions) {
            out.body.text(partition.topic());
            out.body.number(partition.partition());
        }
    }

    static void writeOffsets(Map<TopicPartition, Long> offsets, Encoder out) {
        List<TopicPartition> partitions = offsets.keySet().stream().filter(partition -> offsets.get(partition) != null).toList();
        write(partitions, out);
        partitions.forEach(partition -> out.body.number(offsets.get(partition)));
    }
}
