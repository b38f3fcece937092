package org.slf4j.impl;

import io.penstock.host.PluginLogger;
import org.slf4j.ILoggerFactory;

/** SLF4J 1.7, which Kafka ships, finds its loggers through a class of this name. */
public final class StaticLoggerBinder {
    private StaticLoggerBinder() {}

    /** Returns the binder. */
    public static StaticLoggerBinder getSingleton() {
        return new StaticLoggerBinder();
    }

    /** Returns what makes the loggers. */
    public ILoggerFactory getLoggerFactory() {
        return PluginLogger::new;
    }

    /** Names that factory, for SLF4J's own messages. */
    public String getLoggerFactoryClassStr() {
        return PluginLogger.class.getName();
    }
}
