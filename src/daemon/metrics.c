#include "daemon/metrics.h"

const char *metrics_listen(const char *address)
{
    return address ? "metrics are not built yet" : NULL;
}

void metrics_note_report(const struct tenant *tenant)
{
    (void)tenant;
}

void metrics_note_departure(const struct tenant *tenant)
{
    (void)tenant;
}
