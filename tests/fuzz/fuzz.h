/* What the fuzzers share. */
#pragma once

#include "common/base.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOLDS(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *property)
{
    fprintf(stderr, "%s:%d: does not hold: %s\n", file, line, property);
    abort();
}

/* The input up to its first zero, in a block of just that size. The caller frees it. */
static inline char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    HOLDS(text);
    return text;
}

/* The first eight bytes, so that any input is a number too. */
static inline uint64_t fuzz_number(const uint8_t *data, size_t size)
{
    uint64_t number = 0;
    memcpy(&number, data, min_u64(size, sizeof(number)));
    return number;
}
