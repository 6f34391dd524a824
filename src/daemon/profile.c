#include "daemon/profile.h"

void profile_note_arrival(struct tenant *tenant)
{
    (void)tenant;
}

void profile_note_report(struct tenant *tenant)
{
    (void)tenant;
}

void profile_note_departure(struct tenant *tenant)
{
    (void)tenant;
}
