#include "preload/memory/slots.h"

/* The first slot at or after `from` that is in that state, or SLOT_COUNT. */
static unsigned next(const struct slots *slots, unsigned from, bool used)
{
    for (; from < SLOT_COUNT; from = (from / 64 + 1) * 64) {
        uint64_t word = used ? slots->used[from / 64] : ~slots->used[from / 64];
        word >>= from % 64;
        if (word)
            return from + (unsigned)__builtin_ctzll(word);
    }
    return SLOT_COUNT;
}

unsigned slots_find(const struct slots *slots, unsigned count)
{
    for (unsigned start = 0, end; (start = next(slots, start, false)) < SLOT_COUNT; start = end)
        if ((end = next(slots, start, true)) - start >= count)
            return start;
    return SLOT_COUNT;
}

unsigned slots_longest_run(const struct slots *slots)
{
    unsigned longest = 0;
    for (unsigned start = 0, end; (start = next(slots, start, false)) < SLOT_COUNT; start = end)
        if ((end = next(slots, start, true)) - start > longest)
            longest = end - start;
    return longest;
}

void slots_mark(struct slots *slots, unsigned first, unsigned count, bool used)
{
    while (count > 0) {
        unsigned part = (unsigned)min_u64(count, 64 - first % 64);
        uint64_t mask = (part == 64 ? UINT64_MAX : (UINT64_C(1) << part) - 1) << first % 64;
        uint64_t *word = &slots->used[first / 64];
        *word = used ? *word | mask : *word & ~mask;
        first += part;
        count -= part;
    }
}
