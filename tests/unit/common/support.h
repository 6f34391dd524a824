/* cmocka, and a scratch folder for each test that asks for one. */
#pragma once

#include "common/path.h"

#include <ftw.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cmocka.h>

#define assert_contains(text, part)                          \
    do {                                                     \
        if (!strstr((text), (part)))                         \
            fail_msg("\"%s\" lacks \"%s\"", (text), (part)); \
    } while (0)

/* The test's `*state` is the folder's path. */
#define scratch_test(test) cmocka_unit_test_setup_teardown(test, scratch_make, scratch_remove)

static inline int scratch_make(void **state)
{
    static char dir[32];
    snprintf(dir, sizeof(dir), "/tmp/cotenant-unit-XXXXXX");
    *state = mkdtemp(dir);
    return *state ? 0 : -1;
}

static inline int scratch_remove_entry(const char *path, const struct stat *status, int kind,
                                       struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static inline int scratch_remove(void **state)
{
    return nftw(*state, scratch_remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

/* Writes a file, and makes the folders above it. */
static inline void scratch_write(const char *dir, const char *name, const char *text, mode_t mode)
{
    char path[PATH_MAX];
    assert_true(path_join(path, dir, name));
    for (char *slash = path + strlen(dir); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0755);
    }
    FILE *file = fopen(path, "we");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
    assert_int_equal(chmod(path, mode), 0);
}
