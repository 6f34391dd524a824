#include "cli/profile/advice.h"

#include "cli/profile/processes.h"
#include "cli/profile/sentence.h"
#include "protocol/settings.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TENSORFLOW_RESERVE (1800 * MIB)

/* Whether the command failed, and a request for this card's memory may be why. */
static bool ran_out(const struct record *record, const struct card *card)
{
    return card->refusal.count && record->wait_status != 0;
}

bool advice_knows_limit(const struct record *record, const struct card *card,
                        const struct verdict *verdict)
{
    return !verdict->leak_count && !card->parked && (!ran_out(record, card) || card->refusal.bytes);
}

/* 3 to 12% above `need`, unless only a closer one is `available`. */
static uint64_t round_limit(uint64_t need, uint64_t available)
{
    uint64_t unit = GIB, least = need + need / 32, most = need + need / 25 * 3;
    while (unit > MIB && round_up(least, unit) > most)
        unit /= 2;
    /* A limit above the card would ask for a spill. */
    uint64_t limit = round_up(least, unit), fitting = available / MIB * MIB;
    return need <= fitting ? min_u64(limit, fitting) : limit;
}

static uint64_t need_of(const struct record *record, const struct card *card)
{
    /* The overhead is only sampled, so a rise that was seen after the peak may belong to it. */
    uint64_t peak = level_total(&card->peak);
    uint64_t need = min_u64(card->peak.allocated + card->most_overhead, peak + peak / 50);
    if (ran_out(record, card))
        need = max_u64(need,
                       card->refusal.held + min_u64(card->refusal.bytes, SETTINGS_LARGEST_MEMORY));
    return max_u64(need, 1);
}

/* A limit between what is available and the card's size gives only what is available. */
static uint64_t limit_for(const struct card *card, uint64_t need)
{
    return round_limit(need > card->available ? max_u64(need, capacity_of(card)) : need,
                       card->available);
}

uint64_t advice_limit(const struct record *record, const struct card *card)
{
    return limit_for(card, need_of(record, card));
}

uint64_t advice_copies(const struct record *record, const struct card *card)
{
    return card->available / advice_limit(record, card);
}

static bool uses(const struct record *record, enum framework framework)
{
    return record->frameworks >> framework & 1;
}

static void advise_overflow(json_t *list, const struct record *record, const struct card *card)
{
    const char *cards = record->card_count > 1 ? "these cards" : "this card";
    if (record->tenants > 1 && card->most_of_one <= card->available && !card->most_spilled &&
        !ran_out(record, card))
        SAY(list,
            "Its %u processes do not fit together in the %s to be had on %s, so they take turns.",
            record->tenants, SIZE(card->available), cards);
    else
        SAY(list,
            "That is more than the %s to be had on %s: the rest would spill to host RAM, which is "
            "slow. A smaller batch or model avoids that.",
            SIZE(card->available), cards);
    if (need_of(record, card) <= capacity_of(card))
        SAY(list,
            "It would fit, but foreign programs hold %s and cotenant set --reserve keeps %s. Only "
            "a limit above the card's size gets past those, by spilling.",
            SIZE(card->foreign),
            SIZE(less_u64(capacity_of(card), card->available + card->foreign)));
}

/* One limit holds on each of a job's GPUs, so the neediest decides. */
static void advise_limit(json_t *list, const struct record *record, const struct verdict *verdicts)
{
    const struct card *card;
    for (card = record->cards; card < record->cards + record->card_count; card++) {
        const struct verdict *verdict = &verdicts[card - record->cards];
        if (advice_knows_limit(record, card, verdict))
            continue;
        if (verdict->leak_count)
            SAY(list, "No limit is suggested: any would only decide when it runs out.");
        else if (card->parked)
            SAY(list,
                "A process was parked at the peak%s, so its context and code are not counted, and "
                "no limit can be suggested. Profile it while it works.",
                on_gpu(record, card).text);
        else
            SAY(list,
                "It ran out of memory%s while it held %s, in a call that does not say how much it "
                "needs, such as a launch or a new context. So no limit can be suggested: give it "
                "more room, and profile it again.",
                on_gpu(record, card).text, SIZE(card->refusal.held));
        return;
    }
    card = &record->cards[0];
    for (size_t i = 1; i < record->card_count; i++)
        if (advice_limit(record, &record->cards[i]) > advice_limit(record, card))
            card = &record->cards[i];
    uint64_t limit = advice_limit(record, card), copies = UINT64_MAX;
    for (size_t i = 0; i < record->card_count; i++)
        copies = min_u64(copies, advice_copies(record, &record->cards[i]));

    if (ran_out(record, card))
        SAY(list,
            "It was refused %s%s while it held %s. To get past that, run it with at least "
            "--memory %s; it may then ask for more.",
            SIZE(card->refusal.bytes), on_gpu(record, card).text, SIZE(card->refusal.held),
            units_option_size(limit).text);
    else
        SAY(list, "Run it with --memory %s, which covers its peak of %s%s%s.",
            units_option_size(limit).text, SIZE(level_total(&card->peak)),
            on_gpu(record, card).text,
            !record->command      ? " while it was watched"
            : record->wait_status ? " up to where it failed"
                                  : "");

    const struct server *server = verdicts[card - record->cards].server;
    if (server)
        SAY(list,
            "Under a limit, %s takes its fraction of that limit, so %s decides how much of it is "
            "used.",
            server->name, server->flag);
    if (uses(record, FRAMEWORK_JAX) && card->peak.written > limit / 3 * 2 &&
        !getenv("XLA_PYTHON_CLIENT_MEM_FRACTION"))
        SAY(list, "By default JAX uses only 75%% of the memory that it sees. Under that limit, set "
                  "XLA_PYTHON_CLIENT_MEM_FRACTION=1 and XLA_PYTHON_CLIENT_PREALLOCATE=false.");
    /* Its pool is never quite full, so twice the reserve counts as near. */
    if (uses(record, FRAMEWORK_TENSORFLOW) && !getenv("TF_DEVICE_MIN_SYS_MEMORY_IN_MB") &&
        card->peak.overhead + card->peak.written + 2 * TENSORFLOW_RESERVE > limit)
        SAY(list,
            "By default TensorFlow leaves up to %s of the memory that it sees unused. To give it "
            "nearly all, set TF_DEVICE_MIN_SYS_MEMORY_IN_MB=500, which also overrides a memory "
            "fraction that the program sets.",
            SIZE(TENSORFLOW_RESERVE));

    const char *cards = record->card_count > 1 ? "these cards" : "this card";
    if (copies)
        SAY(list, "Under that limit, %" PRIu64 " %s on %s at once; more would take turns.", copies,
            copies == 1 ? "copy fits" : "copies fit", cards);
    else
        advise_overflow(list, record, card);
}

/* Whether the command was started with that setting. */
static bool was_given(const struct record *record, const char *variable, const char *value)
{
    const char *given = record->command ? getenv(variable) : NULL;
    return given && strcmp(given, value) == 0;
}

static const char *pool_setting(const struct record *record)
{
    if (uses(record, FRAMEWORK_JAX) && !was_given(record, "XLA_PYTHON_CLIENT_PREALLOCATE", "false"))
        return "JAX takes a pool in advance: try --growth on, which sets "
               "XLA_PYTHON_CLIENT_PREALLOCATE=false. XLA_PYTHON_CLIENT_MEM_FRACTION sets the "
               "pool's size.";
    if (uses(record, FRAMEWORK_TENSORFLOW) &&
        !was_given(record, "TF_FORCE_GPU_ALLOW_GROWTH", "true"))
        return "TensorFlow takes a pool in advance: try --growth on, which sets "
               "TF_FORCE_GPU_ALLOW_GROWTH=true.";
    if (uses(record, FRAMEWORK_TORCH))
        return "Look for oversized buffers, and try "
               "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
    if (uses(record, FRAMEWORK_CUPY))
        return "Look for oversized arrays; CUPY_GPU_MEMORY_LIMIT bounds CuPy's pool.";
    return "If that is a pool that it takes in advance, make the pool smaller or let it grow.";
}

/* At another time, more may have been written than at the peak. */
static uint64_t need_without_blank(const struct record *record, const struct card *card)
{
    uint64_t need = level_total(&card->peak) - card->peak.blank;
    for (size_t i = 0; i < record->timeline.count; i++) {
        const struct level *level = &record->timeline.steps[i].gpus[card - record->cards];
        need = max_u64(need, level->overhead + level->written);
    }
    return need;
}

static uint64_t blank_of(const struct place *place)
{
    return place->never_written == FIELD_UNKNOWN ? 0 : place->never_written;
}

static void advise_blank_place(json_t *list, const struct record *record, const struct card *card,
                               const struct places *places)
{
    const struct place *most = places->list;
    for (size_t i = 1; i < places->count; i++)
        most = blank_of(&places->list[i]) > blank_of(most) ? &places->list[i] : most;
    if (places->count && most->has_frames && blank_of(most) > most->at_peak / 2 &&
        blank_of(most) > level_total(&card->peak) / 8)
        SAY(list, "%s of the %s of one site%s was never written, so it may be oversized: %s.",
            SIZE(blank_of(most)), SIZE(most->at_peak), on_gpu(record, card).text, most->label);
}

static void advise_blank(json_t *list, const struct record *record, const struct card *card,
                         const struct verdict *verdict)
{
    const struct level *peak = &card->peak;
    uint64_t total = level_total(peak), written = peak->written + card->unscanned;
    uint64_t lean = need_without_blank(record, card);
    if (peak->blank > total / 4 && lean < total - total / 8)
        SAY(list,
            "Of the %s that it allocated%s, only %s (%.1f%%) was ever written. Without the rest "
            "it would need about %s.%s%s",
            SIZE(peak->allocated), on_gpu(record, card).text, SIZE(written),
            100.0 * (double)written / (double)peak->allocated, SIZE(lean),
            verdict->server ? "" : " ", verdict->server ? "" : pool_setting(record));
    advise_blank_place(list, record, card, &verdict->places);
    if (verdict->server && !verdict->leak_count)
        server_advise(list, verdict->server, record, card, less_u64(lean, peak->overhead));
}

static void advise_parts(json_t *list, const struct record *record, const struct card *card)
{
    const struct level *peak = &card->peak;
    uint64_t total = level_total(peak), rounding = peak->allocated - peak->requested;
    struct units_text where = on_gpu(record, card);
    if (rounding > total / 4)
        SAY(list,
            "%s%s is rounding to the GPU's 2 MiB pages, or idle in a memory pool. Fewer, larger "
            "allocations or a lower release threshold would save it.",
            SIZE(rounding), where.text);
    if (peak->context != TIMELINE_UNKNOWN && peak->overhead - peak->context > GIB / 2 + total / 8)
        SAY(list,
            "Code and kernel stacks take %s%s. The driver keeps the deepest stack of any kernel "
            "for every thread that the GPU can hold; CUDA_MODULE_LOADING=LAZY loads only the code "
            "that runs.",
            SIZE(peak->overhead - peak->context), where.text);
    else if (peak->overhead > total / 2)
        SAY(list,
            "%s of the peak%s is the driver's, for context and code, and no framework's profiler "
            "shows it. Each process pays it: several models in one process pay it once.",
            SIZE(peak->overhead), where.text);
    if (card->most_spilled)
        SAY(list, "Up to %s%s was spilled to host RAM, where the GPU reaches it slowly.",
            SIZE(card->most_spilled), where.text);
}

static const char *label_of(const struct place *place)
{
    return place ? place->label : "";
}

static void advise_recurring(json_t *list, const struct record *record, const struct card *card,
                             const struct spike *spike, uint64_t steady)
{
    SAY(list,
        "A start-up spike%s reached %s and was given back, down to %s. But later steps hold as "
        "much, %s: a caching allocator may hold more than it needs. %s",
        on_gpu(record, card).text, SIZE(spike->peak), SIZE(spike->trough), SIZE(steady),
        uses(record, FRAMEWORK_TORCH)
            ? "Try a lower --memory, under which PyTorch frees its cache and cuDNN's search "
              "(cudnn.benchmark) picks smaller workspaces, or "
              "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True."
            : "Try a lower --memory, under which such an allocator frees its cache.");
}

static void advise_spike(json_t *list, const struct record *record, const struct card *card,
                         const struct verdict *verdict)
{
    const struct spikes *spikes = &verdict->spikes;
    const struct spike *top = NULL;
    for (size_t i = 0; i < spikes->count; i++) {
        const struct spike *spike = &spikes->highest[i];
        if (spike->recurs)
            advise_recurring(list, record, card, spike, spikes->steady);
        else if (!top || spike->peak > top->peak)
            top = spike;
    }
    if (!top || ran_out(record, card) || top->kind == SPIKE_FINAL)
        return;
    const char *cause = "";
    if (top->kind == SPIKE_START_UP)
        cause = uses(record, FRAMEWORK_TORCH)
                    ? " In a first step that is usually cuDNN's search for the fastest "
                      "algorithms: try torch.backends.cudnn.benchmark = False."
                    : " In a first step that is usually loading, or a search for the fastest "
                      "algorithms (autotuning).";
    const struct place *place = verdict->spike_places[top - spikes->highest];
    SAY(list, "The peak%s is a %s, %s above the steady %s%s%s. Without it, --memory %s would do.%s",
        on_gpu(record, card).text, spikes_name(top->kind), SIZE(top->above), SIZE(spikes->steady),
        place ? ", taken by " : "", label_of(place),
        units_option_size(limit_for(card, spikes->steady)).text, cause);
}

static void advise_leaks(json_t *list, const struct record *record, const struct card *card,
                         const struct verdict *verdict)
{
    struct units_text where = on_gpu(record, card);
    for (size_t i = 0; i < verdict->leak_count; i++) {
        const struct growth *leak = &verdict->leaks[i];
        SAY(list, "It leaks %s%s%s%s. That came to %s, and it did not level off.",
            units_rate(leak->trend.rate).text, where.text, leak->place ? " at " : "",
            label_of(leak->place), SIZE(leak->trend.bytes));
    }
    if (!verdict->leak_count || verdict->full_in == NEVER)
        return;
    const char *full =
        field_number(card->facts, "limit_bytes") ? "its limit is reached" : "the card is full";
    if (card->refusal.count && (ran_out(record, card) || verdict->full_in < SECOND))
        SAY(list, "It ran out of memory%s while it leaked.", where.text);
    else
        SAY(list, "At that rate %s%s in %s.", full, where.text,
            units_duration(verdict->full_in).text);
}

static void advise_warm_up(json_t *list, const struct record *record, const struct card *card,
                           const struct growth *warm_up)
{
    const struct trend *trend = &warm_up->trend;
    if (trend->kind)
        SAY(list, "It warmed up%s, growing by %s%s%s until %s%s", on_gpu(record, card).text,
            SIZE(trend->bytes), warm_up->place ? " at " : "", label_of(warm_up->place),
            units_duration(trend->span.end).text,
            trend->is_settled ? ", and then stayed level. A shorter profile would miss the peak."
                              : ", ever more slowly. A longer profile shows where that ends.");
}

static void advise_host(json_t *list, const struct host_usage *host)
{
    static const char *const sentences[HOST_PARTS] = {
        [HOST_HEAP] = "is the program's own heap. Look for a copy of the model or the data that "
                      "it keeps after moving them to the GPU.",
        [HOST_PINNED] = "is pinned for transfers. Fewer or smaller pinned buffers would free it.",
        [HOST_CUDA_LIBRARY] = "is the CUDA libraries' code and data. Processes share most of it, "
                              "and the kernel can take that back.",
        [HOST_OTHER_FILE] = "is mapped files, such as weights and libraries, which the kernel can "
                            "take back when it needs the room.",
        [HOST_COTENANT] = "is cotenant's copies of evicted memory; --host-memory bounds them.",
    };
    size_t largest = 0;
    for (size_t part = 1; part < HOST_PARTS; part++)
        largest = host->resident[part] > host->resident[largest] ? part : largest;
    if (host->resident[largest] >= GIB)
        SAY(list, "Of its %s of host RAM, %s %s", SIZE(host_resident(host)),
            SIZE(host->resident[largest]), sentences[largest]);
}

json_t *advice_give(const struct record *record, const struct verdict *verdicts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < record->card_count; i++)
        advise_leaks(list, record, &record->cards[i], &verdicts[i]);
    if (record->card_count)
        advise_limit(list, record, verdicts);
    for (size_t i = 0; i < record->card_count; i++) {
        /* These speak of the peak and of limits, which a leak leaves open. */
        if (!verdicts[i].leak_count) {
            advise_warm_up(list, record, &record->cards[i], &verdicts[i].warm_up);
            advise_spike(list, record, &record->cards[i], &verdicts[i]);
        }
        advise_blank(list, record, &record->cards[i], &verdicts[i]);
        advise_parts(list, record, &record->cards[i]);
    }
    advise_host(list, &record->host_peak);
    return list;
}
