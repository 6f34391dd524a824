#include "exports.h"

#include <string.h>

enum {
    NOT_SUPPORTED = 801
};

/* The linker prefers a real definition wherever there is one. */
#define EXPORT(symbol, base, since, per_thread)                   \
    __attribute__((weak, visibility("default"))) int symbol(void) \
    {                                                             \
        return NOT_SUPPORTED;                                     \
    }
#include "exports.inc"
#undef EXPORT

const struct export exports[] = {
#define EXPORT(symbol, base, since, per_thread) {#symbol, #base, since, per_thread, symbol},
#include "exports.inc"
    {0},
};

const struct export *exports_find(const char *symbol)
{
    for (const struct export *export = exports; export->symbol; export ++)
        if (strcmp(export->symbol, symbol) == 0)
            return export;
    return NULL;
}
