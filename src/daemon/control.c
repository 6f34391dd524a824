#include "daemon/control.h"

#include "common/log.h"
#include "common/units.h"
#include "daemon/daemon.h"
#include "daemon/sample.h"
#include "daemon/status.h"
#include "daemon/utf8.h"
#include "daemon/who.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define VERSION 1
#define LONGEST_REQUEST 4096
#define PROBE_WAIT (100 * MILLISECOND)

/* A request whose reply has to wait. */
struct request {
    LIST_ENTRY(request) link;
    struct client *client;
    enum {
        STATUS_PROBING,
        STATUS_SAMPLING,
        STATUS_READY,
        EVICTING,
        ANSWERED
    } stage;
    uint64_t began;
    struct who who; /* those that are still to be evicted */
    json_t *evicted;
};

static LIST_HEAD(, request) requests;

/* Takes over `fields`. */
static void reply(struct client *client, bool ok, json_t *fields)
{
    json_t *object = json_pack("{si sb}", "version", VERSION, "ok", ok);
    char *line = json_object_update(object, fields) == 0 ? json_dumps(object, JSON_COMPACT) : NULL;
    json_decref(object);
    json_decref(fields);
    if (client->state)
        ((struct request *)client->state)->stage = ANSWERED;
    if (!line) {
        client_drop(client, "the daemon is out of memory");
        return;
    }
    size_t length = strlen(line);
    line[length] = '\n';
    client_send(client, line, length + 1);
    client_finish(client);
    free(line);
}

static void refuse(struct client *client, const char *reason)
{
    reply(client, false, json_pack("{so}", "error", utf8_json(reason)));
}

static struct request *defer(struct client *client)
{
    struct request *request = calloc(1, sizeof(*request));
    if (!request) {
        refuse(client, "the daemon is out of memory");
        return NULL;
    }
    request->client = client;
    request->began = clock_now();
    client->state = request;
    LIST_INSERT_HEAD(&requests, request, link);
    return request;
}

static void release(struct client *client)
{
    struct request *request = client->state;
    LIST_REMOVE(request, link);
    json_decref(request->evicted);
    free(request->who.tenants);
    free(request);
}

static void begin_status(struct client *client, const json_t *fields)
{
    (void)fields;
    struct request *request = defer(client);
    if (request)
        policy_probe(daemon_policy, request->began);
}

uint32_t control_sample_wanted(void)
{
    uint32_t gpus = 0;
    struct request *request;
    LIST_FOREACH (request, &requests, link) {
        /* The answers to the probes are reports, which would disturb an earlier sample. */
        if (request->stage == STATUS_PROBING &&
            (clock_now() >= request->began + PROBE_WAIT ||
             !policy_probing(daemon_policy, request->began - PROBE_WAIT)))
            request->stage = STATUS_SAMPLING;
        if (request->stage == STATUS_SAMPLING)
            gpus = sample_all();
    }
    return gpus;
}

void control_note_sample(void)
{
    struct request *request;
    LIST_FOREACH (request, &requests, link)
        if (request->stage == STATUS_SAMPLING)
            request->stage = STATUS_READY;
}

uint64_t control_answer_status(void)
{
    uint64_t wake = NEVER;
    json_t *status = NULL;
    struct request *request;
    LIST_FOREACH (request, &requests, link) {
        if (request->stage == STATUS_PROBING)
            wake = min_u64(wake, request->began + PROBE_WAIT);
        if (request->stage != STATUS_READY)
            continue;
        status = status ? status : status_describe();
        reply(request->client, true, json_pack("{sO}", "status", status));
    }
    json_decref(status);
    return wake;
}

static void begin_evict(struct client *client, const json_t *fields)
{
    const char *text = json_string_value(json_object_get(fields, "who"));
    if (!text || !text[0]) {
        refuse(client, "evict needs \"who\": a pid, a job id or a job name, as a string");
        return;
    }
    struct request *request = defer(client);
    if (!request)
        return;
    if (!who_resolve(&request->who, text, &client->peer)) {
        refuse(client, request->who.error);
        return;
    }
    request->stage = EVICTING;
    request->evicted = json_array();
    for (size_t i = 0; i < request->who.count; i++)
        policy_evict(request->who.tenants[i]->books, request->began);
}

static json_t *describe_eviction(const struct tenant *tenant, uint64_t moved)
{
    uint64_t fixed = 0, overhead = 0;
    bool all_known = true;
    for (EACH_GPU(gpu, tenant->gpus)) {
        bool known;
        fixed += min_u64(tenant->report.gpus[gpu].fixed, tenant->report.gpus[gpu].resident);
        overhead += policy_overhead(tenant->books, gpu, &known);
        all_known &= known;
    }
    return json_pack("{so ss sI sI so}", "pid", status_pid(tenant), "job", tenant->job_name,
                     "moved_bytes", (json_int_t)moved, "fixed_bytes", (json_int_t)fixed,
                     "overhead_bytes",
                     all_known ? json_integer((json_int_t)overhead) : json_null());
}

static bool strike_off(struct request *request, const struct tenant *tenant)
{
    struct who *who = &request->who;
    for (size_t i = 0; request->stage == EVICTING && i < who->count; i++)
        if (who->tenants[i] == tenant) {
            who->tenants[i] = who->tenants[--who->count];
            return true;
        }
    return false;
}

/* With a NULL `result` and `error`, the tenant has ended. */
static void end_eviction(const struct tenant *tenant, json_t *result, const char *error)
{
    struct request *request;
    LIST_FOREACH (request, &requests, link) {
        if (!strike_off(request, tenant))
            continue;
        if (error) {
            snprintf(request->who.error, sizeof(request->who.error), "cannot evict pid %d (%s): %s",
                     tenant->client->peer.pid, tenant->job_name, error);
            refuse(request->client, request->who.error);
            continue;
        }
        if (result)
            json_array_append(request->evicted, result);
        if (!request->who.count)
            reply(request->client, true, json_pack("{sO}", "tenants", request->evicted));
    }
}

void control_note_eviction(const struct tenant *tenant, uint64_t moved, const char *error)
{
    json_t *result = describe_eviction(tenant, moved);
    end_eviction(tenant, result, error);
    json_decref(result);
}

void control_note_departure(const struct tenant *tenant)
{
    end_eviction(tenant, NULL, NULL);
}

static void set(struct client *client, const json_t *fields)
{
    const json_t *turn = json_object_get(fields, "turn_seconds");
    double nanoseconds = json_number_value(turn) * (double)SECOND + 0.5;
    if (!client->peer.administrator) {
        refuse(client,
               "only root or the daemon's user, outside any container, may change the daemon");
    } else if (!json_is_null(turn) && !json_is_number(turn)) {
        refuse(client, "set needs \"turn_seconds\": a number, or null for the automatic turn");
    } else if (!json_is_null(turn) && (nanoseconds < (double)CONTROL_SHORTEST_TURN ||
                                       nanoseconds >= (double)(CONTROL_LONGEST_TURN + 1))) {
        refuse(client, CONTROL_TURN_RANGE);
    } else {
        uint64_t length = json_is_null(turn) ? POLICY_AUTOMATIC_TURN : (uint64_t)nanoseconds;
        policy_set_turn(daemon_policy, length);
        daemon_stay();
        log_info("the turn is now %s", length ? units_duration(length).text : "automatic");
        reply(client, true, json_object());
    }
}

static void dispatch(struct client *client, const json_t *fields)
{
    static const struct {
        const char *name;
        void (*run)(struct client *client, const json_t *fields);
    } commands[] = {{"status", begin_status}, {"evict", begin_evict}, {"set", set}};

    const char *name = json_string_value(json_object_get(fields, "command"));
    json_int_t version = json_integer_value(json_object_get(fields, "version"));
    if (!name || version < VERSION) {
        refuse(client, "a request is one line of JSON, with \"version\": 1 and a \"command\"");
        return;
    }
    for (size_t i = 0; version == VERSION && i < COUNT_OF(commands); i++)
        if (strcmp(name, commands[i].name) == 0) {
            commands[i].run(client, fields);
            return;
        }
    refuse(client, "cotenantd " COTENANT_VERSION
                   " does not know this request: upgrade cotenantd, and restart it");
}

static size_t receive(struct client *client, const uint8_t *bytes, size_t size)
{
    const uint8_t *end = memchr(bytes, '\n', min_u64(size, LONGEST_REQUEST));
    if (!end) {
        if (size >= LONGEST_REQUEST)
            refuse(client, "the request is longer than 4096 bytes");
        return 0;
    }
    client_introduce(client);
    client_stop_reading(client);
    json_t *fields = json_loadb((const char *)bytes, (size_t)(end - bytes), 0, NULL);
    dispatch(client, fields);
    json_decref(fields);
    return size;
}

const struct client_protocol control_protocol = {receive, refuse, release};
