#include "common/terms.h"

#include "common/units.h"

#include <string.h>
#include <strings.h>

#define BLANKS " \t\r\n"

static bool is_blank(const char *text)
{
    return text[strspn(text, BLANKS)] == '\0';
}

const char *terms_priority_name(int32_t priority)
{
    return priority > WIRE_NORMAL ? "high" : priority < WIRE_NORMAL ? "low" : "normal";
}

const char *terms_parse_priority(const char *text, int32_t *priority)
{
    text += strspn(text, BLANKS);
    for (int32_t candidate = WIRE_LOW; candidate <= WIRE_HIGH; candidate++) {
        const char *name = terms_priority_name(candidate);
        if (strncasecmp(text, name, strlen(name)) == 0 && is_blank(text + strlen(name))) {
            *priority = candidate;
            return NULL;
        }
    }
    return "a priority is high, normal or low";
}

const char *terms_parse_share(const char *text, uint32_t *share)
{
    uint32_t number = 0;
    for (text += strspn(text, BLANKS);
         *text >= '0' && *text <= '9' && number <= TERMS_LARGEST_SHARE; text++)
        number = number * 10 + (uint32_t)(*text - '0');
    if (!is_blank(text) || number == 0 || number > TERMS_LARGEST_SHARE)
        return "a share is a whole number from 1 to 1000, such as 3";
    *share = number;
    return NULL;
}

const char *terms_parse_memory(const char *text, struct wire_limit *memory)
{
    uint64_t amount;
    const char *refusal = units_parse_size(text, TERMS_WHOLE_CARD, &amount);
    if (refusal)
        return refusal;
    if (amount > TERMS_LARGEST_MEMORY)
        return "a limit is at most 64 TiB, such as 8G";
    *memory = strchr(text, '%') ? (struct wire_limit){.millionths = amount}
                                : (struct wire_limit){.bytes = amount};
    return NULL;
}

uint64_t terms_memory_bytes(struct wire_limit memory, uint64_t card)
{
    if (!memory.millionths)
        return memory.bytes ? min_u64(memory.bytes, TERMS_LARGEST_MEMORY) : card;
    unsigned __int128 bytes = (unsigned __int128)card * memory.millionths / TERMS_WHOLE_CARD;
    return bytes < TERMS_LARGEST_MEMORY ? (uint64_t)bytes : TERMS_LARGEST_MEMORY;
}
