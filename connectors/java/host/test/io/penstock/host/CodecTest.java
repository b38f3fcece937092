package io.penstock.host;

import static org.junit.Assert.assertEquals;
import static org.junit.Assert.assertFalse;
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
import java.util.TreeMap;
import org.apache.kafka.connect.data.Decimal;
import org.apache.kafka.connect.data.Schema;
import org.apache.kafka.connect.data.SchemaAndValue;
import org.apache.kafka.connect.data.SchemaBuilder;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.data.Timestamp;
import org.apache.kafka.connect.errors.DataException;
import org.apache.kafka.connect.source.SourceRecord;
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
    public void onlyAValueThatCannotHaveChangedIsARepeat() {
        Repeats repeats = new Repeats();
        List<Object> fixed = Arrays.asList(null, true, "a", 1000, 1000L, Schema.INT8_SCHEMA);
        List<Object> mutable = List.of(new byte[1], new Date(0), new ArrayList<>(), struct(row("Row")), SchemaBuilder.int8());
        for (int round = 0; round < 2; round++) {
            repeats.restart();
            for (Object value : fixed) {
                assertEquals(round > 0, repeats.next(value));
            }
            mutable.forEach(value -> assertFalse(repeats.next(value)));
        }
        repeats.forget();
        fixed.forEach(value -> assertFalse(repeats.next(value)));
    }

    @Test
    public void anOffsetIsComparedByWhatItHeldAtTheTime() {
        Repeats repeats = new Repeats();
        Map<String, Object> offset = new TreeMap<>(Map.of("a", 1L, "b", "x"));
        for (Runnable change : List.<Runnable>of(() -> {}, () -> offset.put("a", 1), () -> offset.remove("b"), () -> offset.put("b", "x"))) {
            change.run();
            assertFalse(repeats.hasAll(offset));
            assertTrue(repeats.hasAll(offset));
        }
        for (int i = 0; i < Wire.PLACES; i++) {
            offset.put("key" + i, i);
        }
        assertFalse("there are too many to compare", repeats.hasAll(offset) || repeats.hasAll(offset));
    }

    @Test
    public void aRecordThatIsTakenBackIsNotReferredTo() {
        Schema schema = row("Row");
        SourceRecord record = new SourceRecord(null, null, "topic", schema, struct(schema).put("note", "text"));
        record.headers().addString("name", "value");
        int start = out.begin().body.size();
        out.record(record);
        int whole = out.body.size() - start;
        out.record(record);
        assertTrue(out.body.size() - start - whole < whole - "topictextnamevalue".length());
        out.rewind(start);
        out.record(record);
        assertEquals(whole, out.body.size() - start);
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
