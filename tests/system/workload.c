/*
 * A program on the driver API that takes one command a line, and answers each with one line of
 * JSON: the driver's "status", the "seconds" that it took, and what is named below.
 *
 *   context GPU   makes that GPU current, creating its context at first use
 *   alloc BYTES   allocates on the current GPU: "buffer"
 *   free BUFFER
 *   meminfo       "free", "total"
 *   touch         launches one tiny kernel, and waits for it
 *   deep          the same with a large stack
 *   fill          rewrites every buffer with fresh data
 *   verify        "intact": whether every buffer holds what was last written
 *   spin          verifies and fills until the next line arrives: "intact", "times" of progress
 */
#include "driver/support/gpu.h"

#include "common/clock.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MAX_BUFFERS 1024
#define SPIN_RESOLUTION (50 * MILLISECOND)

struct buffer {
    CUdeviceptr address; /* zero once freed */
    size_t size;
    uint64_t seed; /* zero until filled */
    size_t ordinal;
};

static struct gpu gpus[MAX_GPUS];
static size_t current;
static struct buffer buffers[MAX_BUFFERS];
static size_t buffer_count;
static uint64_t last_seed;

static void enter(size_t ordinal)
{
    gpu = gpus[ordinal];
    MUST(cuCtxSetCurrent(gpu.context));
}

static void fill_all(void)
{
    for (struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
        if (buffer->address) {
            enter(buffer->ordinal);
            buffer->seed = ++last_seed;
            gpu_fill(buffer->address, buffer->size, buffer->seed);
        }
    }
    enter(current);
}

static bool all_intact(void)
{
    bool intact = true;
    for (struct buffer *buffer = buffers; buffer < buffers + buffer_count; buffer++) {
        if (buffer->address && buffer->seed) {
            enter(buffer->ordinal);
            intact &= CHECK(gpu_holds(buffer->address, buffer->size, buffer->seed));
        }
    }
    enter(current);
    return intact;
}

static void print_intact(bool intact)
{
    printf("\"intact\": %s, ", intact ? "true" : "false");
}

static CUresult launch_and_wait(CUfunction kernel)
{
    /* Adding zero to a word is a real access that changes nothing. */
    CUdeviceptr address = 0;
    for (size_t i = 0; i < buffer_count; i++) {
        if (buffers[i].address && buffers[i].ordinal == current)
            address = buffers[i].address;
    }
    CUresult status = gpu_launch(kernel, NULL, address, address ? 8 : 0, 0);
    return status ? status : cuCtxSynchronize();
}

static CUresult do_context(size_t ordinal)
{
    REQUIRE(ordinal < MAX_GPUS);
    if (!gpus[ordinal].context) {
        CUresult status = gpu_open((int)ordinal);
        if (status)
            return status;
        gpus[ordinal] = gpu;
    }
    enter(current = ordinal);
    return CUDA_SUCCESS;
}

static CUresult do_alloc(size_t size)
{
    REQUIRE(buffer_count < MAX_BUFFERS);
    CUdeviceptr address;
    CUresult status = cuMemAlloc(&address, size);
    if (!status) {
        printf("\"buffer\": %zu, ", buffer_count);
        buffers[buffer_count++] = (struct buffer){address, size, 0, current};
    }
    return status;
}

static CUresult do_free(size_t index)
{
    REQUIRE(index < buffer_count);
    CUresult status = cuMemFree(buffers[index].address);
    buffers[index].address = 0;
    return status;
}

static CUresult do_meminfo(void)
{
    size_t free_bytes = 0, total = 0;
    CUresult status = cuMemGetInfo(&free_bytes, &total);
    printf("\"free\": %zu, \"total\": %zu, ", free_bytes, total);
    return status;
}

static void do_spin(void)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    bool intact = true;
    uint64_t noted = 0;
    printf("\"times\": [");
    while (intact && poll(&input, 1, 0) == 0) {
        intact = all_intact();
        fill_all();
        uint64_t now = clock_now();
        if (now - noted >= SPIN_RESOLUTION) {
            printf("%s%.3f", noted ? ", " : "", (double)now / SECOND);
            noted = now;
        }
    }
    printf("], ");
    print_intact(intact);
}

static CUresult carry_out(const char *verb, size_t number)
{
    if (!strcmp(verb, "context"))
        return do_context(number);
    if (!strcmp(verb, "alloc"))
        return do_alloc(number);
    if (!strcmp(verb, "free"))
        return do_free(number);
    if (!strcmp(verb, "meminfo"))
        return do_meminfo();
    if (!strcmp(verb, "touch"))
        return launch_and_wait(gpu.add);
    if (!strcmp(verb, "deep"))
        return launch_and_wait(gpu.deep);
    if (!strcmp(verb, "fill"))
        fill_all();
    else if (!strcmp(verb, "verify"))
        print_intact(all_intact());
    else if (!strcmp(verb, "spin"))
        do_spin();
    else
        check_fail(CHECK_PLACE, "a known command");
    return CUDA_SUCCESS;
}

int main(void)
{
    setvbuf(stdin, NULL, _IONBF, 0);               /* so that poll sees the next line */
    last_seed = (uint64_t)(getpid() % 4096) << 16; /* no two workloads write the same data */
    char line[64];
    while (fgets(line, sizeof(line), stdin)) {
        char *argument = line, *verb = strsep(&argument, " \n");
        check_case("%s", verb);
        printf("{\"command\": \"%s\", ", verb);
        uint64_t start = clock_now();
        CUresult status = carry_out(verb, argument ? strtoull(argument, NULL, 10) : 0);
        printf("\"status\": %d, \"seconds\": %.6f}\n", status,
               (double)(clock_now() - start) / SECOND);
    }
    check_finish();
}
