package io.penstock.host;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertNull;
import static org.junit.Assert.assertThrows;
import static org.junit.Assert.assertTrue;

import java.math.BigDecimal;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Date;
import java.util.List;
import java.util.Map;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.errors.DataException;
import org.junit.Test;

/** Sends values from an encoder to a decoder. */
public class CodecTest {
    private final Encoder out = new Encoder();
    private final Decoder in = new Decoder();
    private int lastSize;

    private SchemaAndValue send(Schema schema, Object value) {
        out.begin().data(schema, value);
        ByteBuffer frame = out.finish(Wire.OK);
        lastSize = frame.limit();
        in.begin(Arrays.copyOf(frame.array(), lastSize));
        return in.data();
    }

    private static Schema row(String name) {
        return SchemaBuilder.struct().name(name).version(2).doc("A row.").parameter("a", "b")
                .field("price", Decimal.schema(2))
                .field("at", Timestamp.SCHEMA)
                .field("note", SchemaBuilder.string().optional().defaultValue("none").build())
                .field("sizes", SchemaBuilder.map(Schema.INT8_SCHEMA, SchemaBuilder.array(Schema.FLOAT32_SCHEMA).build()).build())
                .build();
    }

    private static Struct struct(Schema schema) {
        return new Struct(schema).put("price", new BigDecimal("-1.28")).put("at", new Date(-5)).put("sizes", Map.of((byte) -1, List.of(0.1f)));
    }

    @Test
    public void aStructKeepsItsSchemaAndItsNulls() {
        Schema schema = row("Row");
        SchemaAndValue got = send(schema, struct(schema));
        assertEquals(new SchemaAndValue(schema, struct(schema)), got);
        assertNull(((Struct) got.value()).getWithoutDefault("note"));
    }

    @Test
    public void schemalessValuesKeepTheirTypes() {
        List<Object> value = Arrays.asList(null, true, (byte) 1, (short) 2, 3, Long.MIN_VALUE, 2e23, "😀", Map.of("k", List.of()));
        assertEquals(value, send(null, value).value());
    }

    @Test
    public void anEqualSchemaIsNotSentAgain() {
        send(row("Row"), null);
        send(row("Row"), null);
        assertEquals(Wire.HEADER + 2, lastSize);
    }

    @Test
    public void theTableOfSchemasStartsOverWhenItIsFull() {
        int largest = 0;
        for (int i = 0; i < 20_000; i++) {
            Schema schema = row("Row" + (100_000 + i));
            assertEquals(schema, send(schema, struct(schema)).schema());
            largest = i == 0 ? 0 : Math.max(largest, lastSize);
        }
        assertTrue("the fields' schemas were never sent again", largest > lastSize + 100);
    }

    @Test
    public void whatConnectHasNoTypeForIsRefused() {
        List<Object> loop = new ArrayList<>();
        loop.add(loop);
        assertThrows(DataException.class, () -> send(null, loop));
        assertThrows(DataException.class, () -> send(row("Row"), new Object()));
        assertThrows(DataException.class, () -> out.fields(Map.of("nested", Map.of())));
        assertEquals(row("Row"), send(row("Row"), null).schema());
    }
}
