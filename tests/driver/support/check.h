/*
 * Checks for programs on the driver API. A mismatch is printed and the program carries on, so that
 * one run shows every difference. Nothing here calls the driver.
 */
#pragma once

#include "common/base.h"

#include <cuda.h>

/* Each of these is true if the check held. */
#define EXPECT(status, call) (check_enter(#call), check_status(CHECK_PLACE, #call, status, call))
#define OK(call) (check_enter(#call), check_status(CHECK_PLACE, #call, CUDA_SUCCESS, call))
#define EQUAL(actual, expected) \
    check_equal(CHECK_PLACE, #actual, (uint64_t)(actual), (uint64_t)(expected))
#define CHECK(condition) check_equal(CHECK_PLACE, #condition, (bool)(condition), true)

/* For steps without which the rest would mean nothing. */
#define MUST(call) (OK(call) ? (void)0 : check_finish())
#define REQUIRE(condition) ((condition) ? (void)0 : check_fail(CHECK_PLACE, #condition))

#define CHECK_PLACE __FILE__, __LINE__

void check_enter(const char *call);
bool check_status(const char *file, int line, const char *call, CUresult expected, CUresult actual);
bool check_equal(const char *file, int line, const char *what, uint64_t actual, uint64_t expected);
_Noreturn void check_fail(const char *file, int line, const char *what);

/* Names the case that later mismatches belong to. */
void check_case(const char *format, ...) __attribute__((format(printf, 1, 2)));

bool check_failed(void);
int check_failures(void);

/* Exits with 1 if a check has failed, else with 0. */
_Noreturn void check_finish(void);
_Noreturn void check_skip(const char *reason);
