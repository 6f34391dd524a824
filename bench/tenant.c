/*
 * The benchmark's tenant, which holds one buffer. It takes a command a line and answers each with
 * a line of JSON: when it "began" and "ended" on the monotonic clock, and what is named below.
 * Times are nanoseconds. A failed call or a wrong bit ends it.
 *
 *   memory                the card's "free" and "total" bytes
 *   alloc BYTES
 *   free
 *   fill [BYTES]          writes fresh data over the buffer, or over its start
 *   touch                 launches one tiny kernel, and waits for it
 *   read                  reads all that was written, and checks it: a server's request
 *   sample                a "digest" of words from all over the buffer
 *   steps COUNT           see training.h
 *   train BATCH PHASE REST LOG
 *   launches DURATION     see calls.h: seconds for "each"
 *   replays DURATION
 *   allocations DURATION BYTES
 */
#include "calls.h"
#include "training.h"

#include "common/clock.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SAMPLES 1024

static CUdeviceptr buffer;
static size_t size, written;
static uint64_t seed;
/* What is left of the command's line. */
static char *arguments;

static uint64_t next_number(void)
{
    return strtoull(arguments, &arguments, 10);
}

static void do_memory(void)
{
    printf("\"free\": %zu, \"total\": %zu, ", gpu_free_bytes(), gpu.total);
}

static void do_alloc(void)
{
    REQUIRE(!buffer);
    size = next_number();
    buffer = gpu_alloc(size);
}

static void do_free(void)
{
    MUST(cuMemFree(buffer));
    buffer = size = written = 0;
}

static void do_fill(void)
{
    size_t bytes = next_number();
    written = bytes ? bytes : size;
    gpu_fill(buffer, written, ++seed);
}

static void do_touch(void)
{
    MUST(gpu_launch(gpu.add, NULL, buffer, 8, 0));
    MUST(cuCtxSynchronize());
}

static void do_read(void)
{
    training_undo(buffer, size);
    REQUIRE(gpu_holds(buffer, written, seed));
}

static void do_sample(void)
{
    uint64_t digest = 0;
    for (size_t i = 0; i < SAMPLES; i++)
        digest = digest * 31 + gpu_read(buffer + 8 * (size / 8 * i / SAMPLES));
    REQUIRE(!check_failed());
    printf("\"digest\": %" PRIu64 ", ", digest);
}

static void do_steps(void)
{
    training_steps(buffer, size, next_number());
}

static void do_train(void)
{
    struct training_plan plan;
    plan.batch = next_number();
    plan.phase = next_number();
    plan.rest = next_number();
    training_run(buffer, size, plan, arguments + strspn(arguments, " "));
}

static void print_each(double seconds)
{
    printf("\"each\": %g, ", seconds);
}

static void do_launches(void)
{
    print_each(calls_launch(next_number(), buffer));
}

static void do_replays(void)
{
    print_each(calls_replay(next_number(), buffer));
}

static void do_allocations(void)
{
    uint64_t duration = next_number();
    print_each(calls_allocate(duration, next_number()));
}

static const struct command {
    const char *verb;
    void (*run)(void);
} commands[] = {
    {"memory", do_memory},     {"alloc", do_alloc},     {"free", do_free},
    {"fill", do_fill},         {"touch", do_touch},     {"read", do_read},
    {"sample", do_sample},     {"steps", do_steps},     {"train", do_train},
    {"launches", do_launches}, {"replays", do_replays}, {"allocations", do_allocations},
};

static void obey(char *line)
{
    const char *verb = strtok_r(line, " ", &arguments);
    REQUIRE(verb);
    check_case("%s", verb);
    const struct command *command = commands;
    while (strcmp(command->verb, verb) != 0)
        REQUIRE(++command < commands + COUNT_OF(commands));

    printf("{");
    uint64_t began = clock_now();
    command->run();
    printf("\"status\": 0, \"began\": %" PRIu64 ", \"ended\": %" PRIu64 "}\n", began, clock_now());
}

int main(void)
{
    /* A training stops at the next line, so none may wait in a buffer. */
    setvbuf(stdin, NULL, _IONBF, 0);
    seed = (uint64_t)getpid() << 8;
    MUST(gpu_open(0));
    for (char line[PATH_MAX]; fgets(line, sizeof(line), stdin);) {
        *strchrnul(line, '\n') = '\0';
        obey(line);
    }
    check_finish();
}
