package io.penstock.host;

import java.io.IOException;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.kafka.connect.errors.RetriableException;

/**
 * Answers the calls on one connection, in turn. A call is a name and its arguments.
 *
 * <p>The first call ties the connection to a {@link Job}. "new" makes one, whose own thread this
 * then is. "join" gives it a further thread. "listen" turns the connection around, for the job's
 * calls to the worker.
 */
final class Server implements Runnable {
    private static final Map<Long, Job> JOBS = new ConcurrentHashMap<>();

    private final Connection connection;
    private Job job;
    private Long ownedId;
    private boolean turnedAround;

    Server(Connection connection) {
        this.connection = connection;
    }

    @Override
    public void run() {
        try {
            while (!turnedAround) {
                connection.receive();
                Thread.interrupted(); // it was meant for the call before
                connection.send(answer(connection.in, connection.out.begin()));
            }
        } catch (IOException closed) {
            Log.close(connection);
        } catch (RuntimeException | Error e) {
            Log.error("A connection to the worker broke", e);
            Log.close(connection);
        } finally {
            if (ownedId != null) {
                JOBS.remove(ownedId).release();
            }
        }
    }

    private byte answer(Decoder in, Encoder out) {
        try {
            call(in.text(), in, out);
            return Wire.OK;
        } catch (Throwable e) { // a plugin that does not fit Kafka's jars throws an Error
            StringWriter trace = new StringWriter();
            e.printStackTrace(new PrintWriter(trace));
            out.begin().body.text(trace.toString().stripTrailing());
            return kindOf(e);
        }
    }

    static byte kindOf(Throwable e) {
        if (e instanceof RetriableException || e instanceof org.apache.kafka.common.errors.RetriableException) {
            return Wire.RETRIABLE;
        }
        return e instanceof Error ? Wire.BROKEN : Wire.FAILED;
    }

    private void call(String name, Decoder in, Encoder out) throws Exception {
        switch (name) {
            case "ping" -> Log.setLevel(in.count());
            case "classes" -> out.body.text(PluginLoader.listClasses());
            case "interrupt" -> {
                Job target = JOBS.get(in.number());
                if (target != null) {
                    target.thread.interrupt();
                }
            }
            case "new" -> {
                long id = in.number();
                job = Job.create(in.text(), new Job.Identity(PluginLoader.of(in.texts()), in.text(), in.text(), in.count()));
                JOBS.put(id, job);
                ownedId = id;
                job.adoptThread(job.threadName());
            }
            case "join" -> {
                job = JOBS.get(in.number());
                job.adoptThread(in.text() + "-" + job.threadName());
            }
            case "listen" -> {
                JOBS.get(in.number()).worker.attach(connection);
                turnedAround = true;
            }
            default -> job.run(name, in, out);
        }
    }
}
