/* Every symbol of the real driver. It needs no cuda.h, so that stubs can take the same names. */
#pragma once

#include <stdbool.h>

struct export
{
    const char *symbol;
    const char *base; /* without suffixes: what cuGetProcAddress is asked for */
    int since;
    bool per_thread;
    int (*function)(void);
};

/* Ends with an empty row. */
extern const struct export exports[];

/* By symbol, or NULL. */
const struct export *exports_find(const char *symbol);
