#include "cli/profile/attribute.h"

#include "cli/profile/sentence.h"
#include "cli/report/saved.h"
#include "cli/shared/cli.h"
#include "cli/sites/names.h"
#include "cli/sites/pools.h"
#include "common/text.h"

#include <stdlib.h>
#include <string.h>

/* Of all GPUs' sites together, so that `report` opens whatever is written. */
#define MOST_WEIGHT (SAVED_MOST_BYTES / 4 * 3)
/* Of one GPU's, which keeps its flame graph quick. */
#define MOST_WEIGHT_OF_GPU (64 * MIB)
/* The daemon and a journal may time one change so far apart. */
#define SKEW (100 * MILLISECOND)

struct source {
    const struct tracker *tracker;
    const struct balance *balance;
    struct names *names;
};

static int compare_holdings(const void *first, const void *second, void *balance)
{
    const struct holding *a = *(struct holding *const *)first,
                         *b = *(struct holding *const *)second;
    uint32_t refused = ((const struct balance *)balance)->refused_site;
    if ((a->site == refused) != (b->site == refused))
        return a->site == refused ? -1 : 1;
    if (a->most != b->most)
        return a->most > b->most ? -1 : 1;
    return (a->site > b->site) - (a->site < b->site);
}

/* It takes the holding's series. */
static struct site make_site(const struct source *source, struct holding *holding)
{
    const struct balance *balance = source->balance;
    uint32_t flags = *(const uint32_t *)catalog_contents(&source->tracker->catalog, holding->site);
    struct journal_amount peak = balance_at(balance, holding, BALANCE_PEAK);
    struct site site = {
        .kind = flags & JOURNAL_FOR_DRIVER ? SITE_DRIVER : SITE_ALLOCATION,
        .lacks_python = flags & JOURNAL_LACKS_PYTHON,
        .at_peak = peak.bytes,
        .never_written = holding->scanned_from <= balance->peak_at || !peak.bytes
                             ? min_u64(peak.blank, peak.bytes)
                             : SITE_UNKNOWN_BYTES,
        .at_refusal = balance_at(balance, holding, BALANCE_REFUSAL).bytes,
        .was_refused = holding->site == balance->refused_site,
        .steps = holding->series.steps,
        .step_count = holding->series.count,
    };
    holding->series = (struct series){0};
    names_fill(source->names, holding->site, &site);
    pools_recognize(&site, source->tracker->switches);
    return site;
}

/* The one that was refused, and then those that have held the most. */
static void choose_sites(const struct source *source, struct sites *sites, uint64_t room)
{
    const struct balance *balance = source->balance;
    struct holding **order = cli_allocated(calloc(balance->count + 1, sizeof(void *)));
    size_t count = 0;
    for (size_t i = 0; i < balance->count; i++)
        if (balance->holdings[i] && (balance->holdings[i]->most || i == balance->refused_site))
            order[count++] = balance->holdings[i];
    qsort_r(order, count, sizeof(void *), compare_holdings, (void *)balance);
    for (size_t i = 0; i < count && sites->count + 1 < SITES_MOST && room; i++) {
        struct site site = make_site(source, order[i]);
        json_t *described = sites_describe_one(&site);
        room = less_u64(room, saved_weight(described));
        json_decref(described);
        if (site.frame_count > 0 && room)
            sites->list[sites->count++] = site;
        else
            sites_clear_one(&site);
    }
    free(order);
}

enum figure {
    ALLOCATED,
    OVERHEAD,
    NEVER_WRITTEN,
};

static uint64_t *figure_of(struct site *site, enum figure figure)
{
    if (figure == NEVER_WRITTEN)
        return site->never_written == SITE_UNKNOWN_BYTES ? NULL : &site->never_written;
    return (site->kind == SITE_DRIVER) == (figure == OVERHEAD) ? &site->at_peak : NULL;
}

/*
 * The daemon's figure stands. Sites can exceed it where the two took different moments for the
 * peak, and then all shrink alike. Returns what they leave of it.
 */
static uint64_t fit(struct sites *sites, enum figure figure, uint64_t measured)
{
    unsigned __int128 sum = 0;
    uint64_t *bytes, left = measured;
    for (size_t i = 0; i < sites->count; i++)
        if ((bytes = figure_of(&sites->list[i], figure)))
            sum += *bytes;
    for (size_t i = 0; i < sites->count; i++) {
        if (!(bytes = figure_of(&sites->list[i], figure)))
            continue;
        if (sum > measured)
            *bytes = (uint64_t)((unsigned __int128)*bytes * measured / sum);
        left -= *bytes;
    }
    return left;
}

static void fit_never_written(struct sites *sites, const struct card *card)
{
    /* As for the whole GPU: a scan is no proof if the process worked on and got no other. */
    bool is_unknown = card->unscanned > card->unlisted && !card->peak.blank;
    for (struct site *site = sites->list; site < sites->list + sites->count; site++)
        if (site->never_written != SITE_UNKNOWN_BYTES)
            site->never_written = is_unknown && site->never_written
                                      ? SITE_UNKNOWN_BYTES
                                      : min_u64(site->never_written, site->at_peak);
    fit(sites, NEVER_WRITTEN, card->peak.blank);
}

static void add_unknown(struct record *record, size_t gpu, const struct balance *balance,
                        uint64_t at_peak)
{
    struct card *card = &record->cards[gpu];
    const struct timeline *timeline = &record->timeline;
    struct series series = {0};
    for (size_t i = 0; i < timeline->count; i++) {
        const struct step *step = &timeline->steps[i];
        uint64_t known = series_most(&balance->series, less_u64(step->at, SKEW),
                                     timeline_until(timeline, i) + SKEW);
        series_add(&series, step->at, less_u64(level_total(&step->gpus[gpu]), known));
    }
    uint64_t at_refusal = card->refusal.held;
    for (size_t i = 0; i < card->sites.count; i++)
        at_refusal = less_u64(at_refusal, card->sites.list[i].at_refusal);
    if (at_peak || at_refusal)
        card->sites.list[card->sites.count++] = (struct site){.kind = SITE_UNKNOWN,
                                                              .at_peak = at_peak,
                                                              .never_written = SITE_UNKNOWN_BYTES,
                                                              .at_refusal = at_refusal,
                                                              .steps = series.steps,
                                                              .step_count = series.count};
    else
        free(series.steps);
}

static int compare_sites(const void *first, const void *second)
{
    const struct site *a = first, *b = second;
    if (a->at_peak != b->at_peak)
        return a->at_peak > b->at_peak ? -1 : 1;
    uint64_t a_began = a->step_count ? a->steps->at : NEVER;
    uint64_t b_began = b->step_count ? b->steps->at : NEVER;
    return (a_began > b_began) - (a_began < b_began);
}

static void attribute_card(struct record *record, size_t gpu, struct tracker *tracker,
                           struct names *names)
{
    static const struct balance nothing;
    struct card *card = &record->cards[gpu];
    struct sites *sites = &card->sites;
    uint8_t uuid[WIRE_UUID_SIZE];
    const struct balance *balance =
        text_parse_uuid(field_text(card->facts, "uuid"), uuid) ? tracker_find(tracker, uuid) : NULL;
    struct source source = {tracker, balance ? balance : &nothing, names};
    sites->list = cli_allocated(calloc(SITES_MOST, sizeof(*sites->list)));
    choose_sites(&source, sites, min_u64(MOST_WEIGHT / record->card_count, MOST_WEIGHT_OF_GPU));
    uint64_t unknown =
        fit(sites, ALLOCATED, card->peak.allocated) + fit(sites, OVERHEAD, card->peak.overhead);
    fit_never_written(sites, card);
    add_unknown(record, gpu, source.balance, unknown);
    qsort(sites->list, sites->count, sizeof(*sites->list), compare_sites);
}

static void explain_gaps(json_t *notes, const struct record *record, const struct tracker *tracker)
{
    const char *version = tracker->unknown_python;
    int length = (int)strspn(version, "0123456789.abrc+");
    if (!record->command)
        SAY(notes, "Sites are recorded only for a command that the profile starts.");
    else if (record->card_count && !tracker->balance_count)
        SAY(notes,
            "No sites were recorded: the program could not write to %s, which names a "
            "private folder in /dev/shm or /tmp.",
            "$" JOURNAL_VARIABLE);
    if (tracker->gaps & JOURNAL_UNKNOWN_PYTHON)
        SAY(notes,
            "This build of Python%s%.*s is an unknown interpreter, so its sites have only native "
            "frames. Python frames are read from CPython 3.10 to 3.14.",
            length ? " " : "", length, version);
    if (tracker->gaps & JOURNAL_UNREAD_PYTHON)
        SAY(notes, "The program could not read its own memory in /proc, so sites on threads other "
                   "than the main one may lack their Python frames.");
    if (tracker->gaps & JOURNAL_FULL)
        SAY(notes, "A process had no room for more sites, so its later ones count as unknown.");
    if (tracker->gaps & TRACKER_MISSED_EVENTS)
        SAY(notes, "For a while the program allocated faster than the profile could follow, so a "
                   "short peak of that time may have the wrong sites.");
}

void attribute_record(struct record *record, struct tracker *tracker)
{
    struct names *names = names_create(&tracker->catalog);
    record->site_notes = cli_allocated(json_array());
    for (size_t gpu = 0; gpu < record->card_count; gpu++) {
        attribute_card(record, gpu, tracker, names);
        pools_explain(&record->cards[gpu].sites, record->site_notes);
    }
    explain_gaps(record->site_notes, record, tracker);
    names_free(names);
}
