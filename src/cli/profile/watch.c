#include "cli/profile/watch.h"

#include "cli/cli.h"
#include "common/clock.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define CHUNK (64 * KIB)
/* Whoever ended the daemon gets this long to start the next. */
#define RESTART_TIME SECOND
#define START_INTERVAL (10 * SECOND)

static void hang_up(struct watch *watch)
{
    if (watch->control.fd >= 0)
        close(watch->control.fd);
    watch->control.fd = -1;
    watch->input_size = 0;
}

static void take_line(struct watch *watch, const char *text, struct record *record)
{
    json_t *line = control_parse(text);
    if (!line) {
        watch->ended = record->cut_short = true;
        return;
    }
    record_take(record, line);
    watch->ended = json_is_true(json_object_get(line, "ended"));
    /* By the time of the next daemon, a name may fit another job. */
    if (json_object_get(watch->fields, "who") && json_is_true(json_object_get(line, "whole_job")))
        json_object_set(watch->fields, "who", json_object_get(line, "job_id"));
    json_decref(line);
}

/* Returns whether there may be more. */
static bool read_some(struct watch *watch, struct record *record)
{
    watch->input = cli_allocated(realloc(watch->input, watch->input_size + CHUNK));
    ssize_t got = recv(watch->control.fd, watch->input + watch->input_size, CHUNK, MSG_DONTWAIT);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (got <= 0 || watch->input_size > CONTROL_LONGEST_REPLY) {
        hang_up(watch);
        record_note_interruption(record);
        watch->start_at = clock_now() + RESTART_TIME;
        return false;
    }
    char *line = watch->input, *stop = line + watch->input_size + got;
    for (char *end; !watch->ended && (end = memchr(line, '\n', (size_t)(stop - line)));) {
        *end = '\0';
        take_line(watch, line, record);
        line = end + 1;
    }
    watch->input_size = (size_t)(stop - line);
    memmove(watch->input, line, watch->input_size);
    if (watch->ended)
        hang_up(watch);
    return !watch->ended && got == CHUNK;
}

static void reconnect(struct watch *watch)
{
    struct control *control = &watch->control;
    control->fd = runtime_connect(&control->runtime, RUNTIME_CONTROL);
    if (control->fd < 0 && clock_now() >= watch->start_at) {
        control->fd = runtime_connect_or_start(&control->runtime, RUNTIME_CONTROL);
        watch->start_at = clock_now() + START_INTERVAL;
    }
    if (control->fd >= 0)
        control_send(control->fd, watch->command, json_incref(watch->fields));
}

void watch_tend(struct watch *watch, struct record *record)
{
    if (watch->control.fd < 0 && !watch->ended)
        reconnect(watch);
    while (watch->control.fd >= 0 && read_some(watch, record))
        continue;
}

/* Returns false once the connection or the time is over. */
static bool read_by(struct watch *watch, struct record *record, uint64_t deadline)
{
    if (watch->control.fd < 0)
        return false;
    struct timespec left = clock_timespec(less_u64(deadline, clock_now()));
    if (ppoll(&(struct pollfd){.fd = watch->control.fd, .events = POLLIN}, 1, &left, NULL) == 0) {
        control_report_silence(&watch->control);
        return false;
    }
    read_some(watch, record);
    return true;
}

bool watch_open(struct watch *watch, const char *command, json_t *fields, struct record *record)
{
    *watch = (struct watch){.control.fd = -1, .command = command, .fields = fields};
    if (!control_open(&watch->control, record->command ? CONTROL_STARTED : CONTROL_RUNNING))
        return false;
    control_send(watch->control.fd, command, json_incref(fields));
    uint64_t deadline = clock_now() + CONTROL_PATIENCE;
    while (!record->watching && read_by(watch, record, deadline))
        continue;
    if (!record->watching && !watch->ended && watch->control.fd < 0)
        cli_error("the daemon hung up without an answer; if it has just ended, try again");
    return record->watching;
}

void watch_finish(struct watch *watch, struct record *record)
{
    uint64_t deadline = clock_now() + CONTROL_PATIENCE;
    if (watch->control.fd >= 0)
        control_send(watch->control.fd, "finish", NULL);
    while (read_by(watch, record, deadline))
        continue;
    record->cut_short |= !watch->ended;
}

void watch_close(struct watch *watch)
{
    hang_up(watch);
    json_decref(watch->fields);
    free(watch->input);
}
