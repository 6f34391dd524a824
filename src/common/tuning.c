#include "common/tuning.h"

#include "common/units.h"

#include <string.h>
#include <strings.h>

/* The whole of which a percentage is taken, to keep its decimals. */
#define PARTS UINT64_C(100000000)

const char *tuning_parse_turn(const char *text, uint64_t *turn)
{
    *turn = 0;
    if (strcasecmp(text, "auto") == 0)
        return NULL;
    const char *refusal = units_parse_duration(text, turn);
    if (!refusal && (*turn < TUNING_SHORTEST_TURN || *turn > TUNING_LONGEST_TURN))
        return TUNING_TURN_RANGE;
    return refusal;
}

const char *tuning_parse_reserve(const char *text, struct tuning_reserve *reserve)
{
    *reserve = (struct tuning_reserve){0};
    if (strcasecmp(text, "none") == 0 || units_is_zero_size(text))
        return NULL;
    uint64_t amount;
    const char *refusal = units_parse_size(text, PARTS, &amount);
    if (refusal)
        return refusal;
    bool percentage = strchr(text, '%') != NULL;
    if (amount >= (percentage ? PARTS : INT64_MAX))
        return TUNING_RESERVE_RANGE;
    if (percentage)
        reserve->percent = (double)amount * 100 / (double)PARTS;
    else
        reserve->bytes = amount;
    return NULL;
}
