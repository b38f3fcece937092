package io.penstock.host;

import org.slf4j.helpers.FormattingTuple;
import org.slf4j.helpers.MarkerIgnoringBase;
import org.slf4j.helpers.MessageFormatter;

/** The logger that plugins get from SLF4J. */
public final class PluginLogger extends MarkerIgnoringBase {
    private static final long serialVersionUID = 1;

    /** Makes the logger of that name. */
    public PluginLogger(String name) {
        this.name = name;
    }

    private void log(int level, String format, Object... arguments) {
        if (Log.isEnabled(level)) {
            FormattingTuple entry = MessageFormatter.arrayFormat(format, arguments);
            Log.write(level, name, entry.getMessage(), entry.getThrowable());
        }
    }

    @Override public boolean isTraceEnabled() { return Log.isEnabled(Log.TRACE); }
    @Override public void trace(String message) { log(Log.TRACE, message); }
    @Override public void trace(String format, Object a) { log(Log.TRACE, format, a); }
    @Override public void trace(String format, Object a, Object b) { log(Log.TRACE, format, a, b); }
    @Override public void trace(String format, Object... arguments) { log(Log.TRACE, format, arguments); }
    @Override public void trace(String message, Throwable cause) { log(Log.TRACE, message, cause); }

    @Override public boolean isDebugEnabled() { return Log.isEnabled(Log.DEBUG); }
    @Override public void debug(String message) { log(Log.DEBUG, message); }
    @Override public void debug(String format, Object a) { log(Log.DEBUG, format, a); }
    @Override public void debug(String format, Object a, Object b) { log(Log.DEBUG, format, a, b); }
    @Override public void debug(String format, Object... arguments) { log(Log.DEBUG, format, arguments); }
    @Override public void debug(String message, Throwable cause) { log(Log.DEBUG, message, cause); }

    @Override public boolean isInfoEnabled() { return Log.isEnabled(Log.INFO); }
    @Override public void info(String message) { log(Log.INFO, message); }
    @Override public void info(String format, Object a) { log(Log.INFO, format, a); }
    @Override public void info(String format, Object a, Object b) { log(Log.INFO, format, a, b); }
    @Override public void info(String format, Object... arguments) { log(Log.INFO, format, arguments); }
    @Override public void info(String message, Throwable cause) { log(Log.INFO, message, cause); }

    @Override public boolean isWarnEnabled() { return Log.isEnabled(Log.WARN); }
    @Override public void warn(String message) { log(Log.WARN, message); }
    @Override public void warn(String format, Object a) { log(Log.WARN, format, a); }
    @Override public void warn(String format, Object a, Object b) { log(Log.WARN, format, a, b); }
    @Override public void warn(String format, Object... arguments) { log(Log.WARN, format, arguments); }
    @Override public void warn(String message, Throwable cause) { log(Log.WARN, message, cause); }

    @Override public boolean isErrorEnabled() { return Log.isEnabled(Log.ERROR); }
    @Override public void error(String message) { log(Log.ERROR, message); }
    @Override public void error(String format, Object a) { log(Log.ERROR, format, a); }
    @Override public void error(String format, Object a, Object b) { log(Log.ERROR, format, a, b); }
    @Override public void error(String format, Object... arguments) { log(Log.ERROR, format, arguments); }
    @Override public void error(String message, Throwable cause) { log(Log.ERROR, message, cause); }
}
