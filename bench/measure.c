#include "measure.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#define TOUCHING_THREADS 8

struct share {
    pthread_t thread;
    char *start;
    size_t size;
};

size_t measure_size_argument(int argc, char **argv)
{
    REQUIRE(argc == 2);
    size_t size = strtoull(argv[1], NULL, 10);
    REQUIRE(size > 0 && size % PAGE_BYTES == 0);
    return size;
}

static void *touch(void *argument)
{
    struct share *share = argument;
    for (size_t offset = 0; offset < share->size; offset += 4 * KIB)
        share->start[offset] = 1;
    return NULL;
}

char *measure_host_buffer(size_t size)
{
    void *mapping =
        mmap(NULL, size + PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mapping != MAP_FAILED);
    char *buffer = (char *)round_up((uintptr_t)mapping, PAGE_BYTES);
    madvise(buffer, size, MADV_HUGEPAGE);

    struct share shares[TOUCHING_THREADS];
    size_t each = size / TOUCHING_THREADS;
    for (size_t i = 0; i < TOUCHING_THREADS; i++) {
        shares[i] = (struct share){.start = buffer + i * each, .size = each};
        REQUIRE(pthread_create(&shares[i].thread, NULL, touch, &shares[i]) == 0);
    }
    for (size_t i = 0; i < TOUCHING_THREADS; i++)
        pthread_join(shares[i].thread, NULL);
    MUST(cuMemHostRegister(buffer, size, 0));
    return buffer;
}

static int ascending(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

void measure_report(const char *name, double *seconds, size_t count)
{
    static bool opened;
    qsort(seconds, count, sizeof(*seconds), ascending);
    printf("%s\"%s\": %g", opened ? ", " : "{", name, seconds[count / 2]);
    opened = true;
}

void measure_finish(void)
{
    puts("}");
    check_finish();
}
