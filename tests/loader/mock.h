/*
 * A driver of the future, made from the simulated one. It has an export that the table lacks, and
 * its resolver gives addresses that are none of its exports.
 */
#pragma once

#include <stdint.h>

/* At this version, every name resolves to cuNewerCall, as a variant that has no row would. */
#define MOCK_FUTURE 14000

struct mock_arguments {
    int64_t integers[11];
    double reals[9];
};

/* Writes its arguments to the GPU. Both kinds overflow their registers, on both processors. */
typedef int mock_newer_call(uint64_t out, int64_t i0, double r0, int32_t i1, float r1, int64_t i2,
                            double r2, int64_t i3, double r3, int64_t i4, double r4, int64_t i5,
                            double r5, int64_t i6, double r6, int64_t i7, double r7, int64_t i8,
                            double r8, int32_t i9, int64_t i10);

int mock_resolve(const char *name, void **function, int version, uint64_t flags, int *found);
