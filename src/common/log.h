/* One line at a time to standard error, as far as COTENANT_LOG allows. Safe before main. */
#pragma once

#include <stdbool.h>

enum log_level {
    LOG_ERROR,
    LOG_WARN,
    LOG_INFO,
    LOG_DEBUG
};

/* Reads "error", "warn", "info" or "debug", in any letter case. */
bool log_parse_level(const char *text, enum log_level *level);

/* What lines start with; "cotenant" unless set. The string must outlive the logging. */
void log_set_name(const char *name);

/* Control characters become '?', so that users' text stays text. Keeps errno; raises no SIGPIPE. */
void log_line(enum log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

#define log_error(...) log_line(LOG_ERROR, __VA_ARGS__)
#define log_warn(...) log_line(LOG_WARN, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)
#define log_debug(...) log_line(LOG_DEBUG, __VA_ARGS__)
