#include "preload/swap/scan.h"

#include "common/log.h"
#include "preload/gate.h"
#include "preload/memory/usage.h"
#include "preload/swap/scanner.h"

#include <string.h>

static bool lacks_prints(const struct extent *extent)
{
    return !extent->prints;
}

static void take_prints(struct extent *extent, const struct scan_print *prints, size_t count)
{
    uint64_t written = scan_written(prints, count);
    usage_note_scan(extent, written);
    if (!(extent->prints = malloc(count * sizeof(*prints))))
        return;
    memcpy(extent->prints, prints, count * sizeof(*prints));
    extent->scanned_at = gate.openings;
    extent->blank = written == 0;
}

void scan_plan(const struct plan *plan)
{
    /* Prints hold for as long as the gate stays closed, through any number of evictions. */
    for (size_t i = 0; i < plan->count; i++) {
        struct extent *extent = plan->extents[i];
        if (extent->prints && extent->scanned_at == gate.openings)
            continue;
        free(extent->prints);
        extent->prints = NULL;
        extent->blank = false;
    }
    CUresult result =
        scanner_run(plan, &(struct scanning){1, SCAN_PASSING_KEY, lacks_prints, take_prints});
    if (result)
        log_info("no page scan, so everything is copied: %s", driver_error(result));
}

bool scan_is_new(const struct extent *extent, size_t patch)
{
    if (!extent->prints)
        return true;
    const struct scan_print *now = &extent->prints[patch], *held = &extent->copy->prints[patch];
    return now->bits != 0 && memcmp(now, held, sizeof(*now)) != 0;
}

void scan_forget_new(const struct extent *extent)
{
    for (size_t i = 0; i < scan_patches(extent); i++)
        if (scan_is_new(extent, i))
            extent->copy->prints[i].bits = 0;
}

void scan_remember(const struct extent *extent)
{
    for (size_t i = 0; extent->prints && i < scan_patches(extent); i++)
        if (extent->prints[i].bits != 0)
            extent->copy->prints[i] = extent->prints[i];
}
