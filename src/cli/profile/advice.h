/* What to do about a profile, in plain sentences. */
#pragma once

#include "cli/profile/record.h"
#include "cli/profile/spikes.h"

/* Whether the command failed, and a request for this card's memory may be why. */
bool advice_ran_out(const struct record *record, const struct card *card);

/* Not if it ran out in a call that names no size, such as a launch, or was parked at its peak. */
bool advice_knows_limit(const struct record *record, const struct card *card);

/* A round limit that is 3 to 12% above `need`, unless only a closer one is `available`. */
uint64_t advice_round_limit(uint64_t need, uint64_t available);
uint64_t advice_limit(const struct record *record, const struct card *card);
uint64_t advice_copies(const struct record *record, const struct card *card);

/* An array of strings. `spikes` has an element for each card. */
json_t *advice_give(const struct record *record, const struct spikes *spikes);
