package io.penstock.host;

import java.util.ArrayList;
import java.util.List;
import org.apache.kafka.connect.source.SourceRecord;
import org.apache.kafka.connect.transforms.Transformation;

/** The Java transforms at the start of a source's chain. Running them in the poll saves a round trip for each record. */
final class LeadingTransforms implements AutoCloseable {
    private final List<Step> steps = new ArrayList<>();

    private record Step(ClassLoader loader, Transformation<SourceRecord> transform) {}

    @SuppressWarnings("unchecked")
    void configure(Decoder in, Job job) throws ReflectiveOperationException {
        Thread thread = Thread.currentThread();
        ClassLoader outer = thread.getContextClassLoader();
        try {
            for (int left = in.count(); left > 0; left--) {
                ClassLoader loader = PluginLoader.of(in.texts());
                thread.setContextClassLoader(loader);
                Transformation<SourceRecord> transform = (Transformation<SourceRecord>) Job.instantiate(in.text());
                steps.add(new Step(loader, transform));
                transform.configure(in.settings());
                job.monitor(transform);
            }
        } finally {
            thread.setContextClassLoader(outer);
        }
    }

    boolean isEmpty() {
        return steps.isEmpty();
    }

    /** Returns null for a record that is filtered out. */
    SourceRecord apply(SourceRecord polled) {
        Thread thread = Thread.currentThread();
        ClassLoader outer = thread.getContextClassLoader();
        SourceRecord record = polled;
        try {
            for (int i = 0; i < steps.size() && record != null; i++) {
                thread.setContextClassLoader(steps.get(i).loader());
                record = steps.get(i).transform().apply(record);
            }
            return record;
        } finally {
            thread.setContextClassLoader(outer);
        }
    }

    @Override
    public void close() {
        for (Step step : steps) {
            Thread.currentThread().setContextClassLoader(step.loader());
            Log.close(step.transform());
        }
    }
}
