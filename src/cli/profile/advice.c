#include "cli/profile/advice.h"

#include "cli/cli.h"
#include "cli/field.h"
#include "cli/profile/processes.h"
#include "common/terms.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>

#define SAY(list, ...) json_array_append_new(list, json_sprintf(__VA_ARGS__))
#define SIZE(bytes) units_size(bytes).text

bool advice_ran_out(const struct record *record, const struct card *card)
{
    return card->refusal.count && record->wait_status != 0;
}

uint64_t advice_round_limit(uint64_t need, uint64_t available)
{
    uint64_t unit = GIB, least = need + need / 32, most = need + need / 25 * 3;
    while (unit > MIB && round_up(least, unit) > most)
        unit /= 2;
    /* A limit above the card would ask for a spill. */
    uint64_t limit = round_up(least, unit), fitting = available / MIB * MIB;
    return need <= fitting ? min_u64(limit, fitting) : limit;
}

uint64_t advice_limit(const struct record *record, const struct card *card)
{
    /* The overhead is only sampled, so a rise that was seen after the peak may belong to it. */
    uint64_t peak = level_total(&card->peak);
    uint64_t need = min_u64(card->peak.allocated + card->most_overhead, peak + peak / 50);
    if (advice_ran_out(record, card))
        need =
            max_u64(need, card->refusal.held + min_u64(card->refusal.bytes, TERMS_LARGEST_MEMORY));
    return advice_round_limit(max_u64(need, 1), card->available);
}

uint64_t advice_copies(const struct record *record, const struct card *card)
{
    return card->available / advice_limit(record, card);
}

/* Exactly, and as --memory takes it. */
static struct units_text spell(uint64_t limit)
{
    struct units_text out;
    snprintf(out.text, sizeof(out.text), "%" PRIu64 "%c", limit / (limit % GIB ? MIB : GIB),
             limit % GIB ? 'M' : 'G');
    return out;
}

static bool uses(const struct record *record, enum framework framework)
{
    return record->frameworks >> framework & 1;
}

/* " on GPU 1", where there are several. */
static struct units_text place(const struct record *record, const struct card *card)
{
    struct units_text out = {""};
    if (record->card_count > 1)
        snprintf(out.text, sizeof(out.text), " on GPU %.8s",
                 field_count(card->facts, "index").text);
    return out;
}

/* One limit holds on each of a job's GPUs, so the neediest decides. */
static void advise_limit(json_t *list, const struct record *record)
{
    const struct card *card = &record->cards[0];
    for (size_t i = 1; i < record->card_count; i++)
        if (advice_limit(record, &record->cards[i]) > advice_limit(record, card))
            card = &record->cards[i];
    uint64_t limit = advice_limit(record, card), copies = UINT64_MAX;
    for (size_t i = 0; i < record->card_count; i++)
        copies = min_u64(copies, advice_copies(record, &record->cards[i]));

    if (advice_ran_out(record, card))
        SAY(list,
            "It was refused %s%s while it held %s. To get past that, run it with at least "
            "--memory %s; it may then ask for more.",
            SIZE(card->refusal.bytes), place(record, card).text, SIZE(card->refusal.held),
            spell(limit).text);
    else
        SAY(list, "Run it with --memory %s, which covers its peak of %s%s%s.", spell(limit).text,
            SIZE(level_total(&card->peak)), place(record, card).text,
            record->command ? "" : " while it was watched");

    if (uses(record, FRAMEWORK_JAX) && card->peak.written > limit / 3 * 2 &&
        !getenv("XLA_PYTHON_CLIENT_MEM_FRACTION"))
        SAY(list, "By default JAX uses only 75%% of the memory that it sees. Under that limit, set "
                  "XLA_PYTHON_CLIENT_MEM_FRACTION=1 and XLA_PYTHON_CLIENT_PREALLOCATE=false.");

    const char *cards = record->card_count > 1 ? "these cards" : "this card";
    if (copies)
        SAY(list, "Under that limit, %" PRIu64 " %s on %s at once; more would take turns.", copies,
            copies == 1 ? "copy fits" : "copies fit", cards);
    else
        SAY(list,
            "That is more than the %s to be had on %s: the rest would spill to host RAM, which is "
            "slow. A smaller batch or model avoids that.",
            SIZE(card->available), cards);
}

static const char *pool_setting(const struct record *record)
{
    if (uses(record, FRAMEWORK_VLLM))
        return "vLLM sizes its cache by the card: lower --gpu-memory-utilization, or give it a "
               "smaller --memory.";
    if (uses(record, FRAMEWORK_JAX))
        return "JAX takes a pool in advance unless XLA_PYTHON_CLIENT_PREALLOCATE=false; "
               "XLA_PYTHON_CLIENT_MEM_FRACTION sets its size.";
    if (uses(record, FRAMEWORK_TENSORFLOW))
        return "TensorFlow takes a pool in advance unless TF_FORCE_GPU_ALLOW_GROWTH=true.";
    if (uses(record, FRAMEWORK_TORCH))
        return "Look for oversized buffers, and try "
               "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
    if (uses(record, FRAMEWORK_CUPY))
        return "Look for oversized arrays; CUPY_GPU_MEMORY_LIMIT bounds CuPy's pool.";
    return "If that is a pool that it takes in advance, make the pool smaller or let it grow "
           "(XLA_PYTHON_CLIENT_PREALLOCATE=false for JAX, TF_FORCE_GPU_ALLOW_GROWTH=true for "
           "TensorFlow).";
}

static void advise_parts(json_t *list, const struct record *record, const struct card *card)
{
    const struct level *peak = &card->peak;
    uint64_t total = level_total(peak), written = peak->written + card->unscanned;
    uint64_t blank = peak->requested - written, rounding = peak->allocated - peak->requested;
    struct units_text where = place(record, card);
    if (blank > total / 4)
        SAY(list,
            "Of the %s that it allocated%s, only %s (%.1f%%) was ever written. Without the rest "
            "it would need about %s. %s",
            SIZE(peak->allocated), where.text, SIZE(written),
            100.0 * (double)written / (double)peak->allocated, SIZE(total - blank),
            pool_setting(record));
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

static void advise_spike(json_t *list, const struct record *record, const struct card *card,
                         const struct spikes *spikes)
{
    const struct spike *top = NULL;
    for (size_t i = 0; i < spikes->count; i++)
        top = !top || spikes->highest[i].peak > top->peak ? &spikes->highest[i] : top;
    if (!top || top->kind == SPIKE_FINAL)
        return;
    const char *cause = "";
    if (top->kind == SPIKE_START_UP)
        cause = uses(record, FRAMEWORK_TORCH)
                    ? " In a first step that is usually cuDNN's search for the fastest "
                      "algorithms: try torch.backends.cudnn.benchmark = False."
                    : " In a first step that is usually loading, or a search for the fastest "
                      "algorithms (autotuning).";
    SAY(list, "The peak%s is a %s, %s above the steady %s. Without it, --memory %s would do.%s",
        place(record, card).text, spikes_name(top->kind), SIZE(top->peak - spikes->steady),
        SIZE(spikes->steady), spell(advice_round_limit(spikes->steady, card->available)).text,
        cause);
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

json_t *advice_give(const struct record *record, const struct spikes *spikes)
{
    json_t *list = json_array();
    if (record->card_count)
        advise_limit(list, record);
    for (size_t i = 0; i < record->card_count; i++) {
        advise_spike(list, record, &record->cards[i], &spikes[i]);
        advise_parts(list, record, &record->cards[i]);
    }
    advise_host(list, &record->host_peak);
    return list;
}

static void note_card(json_t *list, const struct record *record, const struct card *card)
{
    struct units_text where = place(record, card);
    if (card->estimated)
        SAY(list,
            "The driver did not list the job's processes%s, as happens in a container, so its "
            "context, code and stacks are estimated from the card's total use.",
            where.text);
    if (card->peak.context == TIMELINE_UNKNOWN)
        SAY(list,
            "The context%s was not measured when it was new, so it cannot be told from code and "
            "stacks. Together they take %s.",
            where.text, SIZE(card->peak.overhead));
    if (card->unlisted)
        SAY(list,
            "%s of the peak%s is memory that the driver lists for no process, such as managed "
            "memory. It counts in full, as written, though the driver may keep it on the host.",
            SIZE(card->unlisted), where.text);
    if (card->unscanned > card->unlisted)
        SAY(list, "No scan saw %s of the peak%s, so it is unknown whether that was written%s.",
            SIZE(card->unscanned - card->unlisted), where.text,
            card->unscanned < card->peak.requested ? "; it counts as written" : "");
}

json_t *advice_notes(const struct record *record)
{
    json_t *list = json_array();
    if (!record->card_count && !record->interruptions)
        SAY(list, "%s",
            record->tenants
                ? "It started CUDA, but took no memory on a GPU that cotenant manages."
                : "No process of the job used CUDA. One that loses LD_PRELOAD, as under sudo or "
                  "in a container, or that another cotenant run starts, is not seen.");
    for (size_t i = 0; i < record->card_count; i++)
        note_card(list, record, &record->cards[i]);
    if (record->card_count && WIFSIGNALED(record->wait_status))
        SAY(list, "A signal ended it, so what it wrote after the last scan is not counted.");
    if (record->interruptions)
        SAY(list,
            "The daemon ended during the profile, and nothing was watched for %s. A peak in that "
            "time is missing.",
            units_duration(record->unwatched).text);
    else if (record->cut_short)
        SAY(list, "The daemon did not send its last figures, so the end may be missing.");
    if (record->command && record->pid_count && !record->cut_short)
        SAY(list, "Some of its tenants outlived the command; the profile ends with the command.");
    if (!record->command)
        SAY(list, "An earlier peak is not seen. Memory that it had before counts as written unless "
                  "it holds only zeros.");

    uint64_t measured = host_resident(&record->host_peak);
    if (!record->host_peak.known)
        SAY(list, "Its host memory could not be read: it ended too soon, or is another user's.");
    else if (record->most_host > measured + measured / 10 + 64 * MIB)
        SAY(list, "Its host memory reached %s for too short a time to be measured by part.",
            SIZE(record->most_host));
    return list;
}
