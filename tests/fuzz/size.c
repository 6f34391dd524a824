/* Any text, as a size. */
#include "units.h"

#define CARD (81559 * MIB)

static const char *parse(const char *text, uint64_t *bytes)
{
    return units_parse_size(text, CARD, bytes);
}

static long double estimate(const char *text)
{
    static const char prefixes[] = "bkmgtp";
    long double number = fuzz_decimal(&text);
    if (*text == '%')
        return number * CARD / 100;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*text));
    HOLDS(prefix && *prefix);
    return number * (long double)(UINT64_C(1) << 10 * (prefix - prefixes));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_check_quantity(&(struct quantity){parse, units_size, "B", estimate}, data, size);
    return 0;
}
