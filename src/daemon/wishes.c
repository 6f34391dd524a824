#include "daemon/wishes.h"

#include "common/log.h"
#include "daemon/rules.h"

#include <stdlib.h>
#include <string.h>

struct record {
    LIST_ENTRY(record) link;
    const struct tenant *tenant;
    struct wire_terms wishes;
    struct wire_limit known_memory; /* the limit that the tenant goes by */
    struct rules_cut cut, known_cut;
};

static LIST_HEAD(, record) records;

static struct record *find(const struct tenant *tenant)
{
    struct record *record;
    LIST_FOREACH (record, &records, link)
        if (record->tenant == tenant)
            break;
    return record;
}

struct wire_terms wishes_of(const struct tenant *tenant)
{
    const struct record *record = find(tenant);
    struct wire_terms wishes = record ? record->wishes : tenant->terms;
    wishes.paused = tenant->terms.paused;
    wishes.revision = tenant->terms.revision;
    return wishes;
}

/* Without memory for a record, the terms stand in for the wishes. */
void wishes_set(struct tenant *tenant, struct wire_terms wishes)
{
    struct record *record = find(tenant);
    if (!record && (record = malloc(sizeof(*record)))) {
        *record = (struct record){.tenant = tenant, .known_memory = wishes.memory};
        LIST_INSERT_HEAD(&records, record, link);
    }
    if (record)
        record->wishes = wishes;
    tenant->terms =
        rules_apply(wishes, tenant->client->peer.uid, tenant->gpus, record ? &record->cut : NULL);
}

void wishes_answer(struct tenant *tenant, bool always)
{
    struct record *record = find(tenant);
    /* It keeps these for its next hello, and itself goes only by the limit. */
    struct wire_terms terms = wishes_of(tenant);
    terms.memory = tenant->terms.memory;
    if (record) {
        if (record->cut.text[0] && strcmp(record->cut.text, record->known_cut.text) != 0)
            log_warn("pid %d gets less than it asked for: %s", tenant->client->peer.pid,
                     record->cut.text);
        always |= memcmp(&record->known_memory, &terms.memory, sizeof(terms.memory)) != 0;
        record->known_memory = terms.memory;
        record->known_cut = record->cut;
    }
    if (always || !record)
        tenant_send_message(tenant->client, WIRE_TERMS, &terms, sizeof(terms));
}

void wishes_forget(const struct tenant *tenant)
{
    struct record *record = find(tenant);
    if (record)
        LIST_REMOVE(record, link);
    free(record);
}
