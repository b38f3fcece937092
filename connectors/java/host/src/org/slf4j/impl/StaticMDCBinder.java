package org.slf4j.impl;

import org.slf4j.helpers.BasicMDCAdapter;
import org.slf4j.spi.MDCAdapter;

/** Without a class of this name, SLF4J prints a warning when a plugin first sets a logging context. */
public final class StaticMDCBinder {
    private StaticMDCBinder() {}

    /** Returns the binder. */
    public static StaticMDCBinder getSingleton() {
        return new StaticMDCBinder();
    }

    /** Returns what keeps the context. */
    public MDCAdapter getMDCA() {
        return new BasicMDCAdapter();
    }
}
