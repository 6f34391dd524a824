/*
 * The bare loop: two processes exchange the given size with nothing but the driver's calls. It is
 * the least that a hand-over can take. In its clean case the giver has nothing to copy.
 */
#include "measure.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WARM_UPS 2
#define ROUNDS 7
#define ALL_ROUNDS (WARM_UPS + 2 * ROUNDS)
#define PATIENCE (30 * SECOND)

struct extent {
    size_t offset, size;
    CUmemGenericAllocationHandle handle;
    CUevent copied;
};

/* The counters only rise. */
static struct {
    atomic_size_t arrivals, unmapped;
    double seconds[ALL_ROUNDS];
} * shared;

static struct extent *extents;
static size_t count;
static CUdeviceptr device;
static char *host;
static CUstream stream;

static void spin_until(atomic_size_t *counter, size_t value)
{
    for (uint64_t deadline = clock_now() + PATIENCE; *counter < value;)
        REQUIRE(clock_now() < deadline);
}

static void meet(void)
{
    static size_t meetings;
    shared->arrivals++;
    spin_until(&shared->arrivals, 2 * ++meetings);
}

static void map(struct extent *extent)
{
    extent->handle = gpu_create(extent->size);
    MUST(cuMemMap(device + extent->offset, extent->size, 0, extent->handle, 0));
    MUST(gpu_set_access(device + extent->offset, extent->size, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
}

static void give(bool clean)
{
    for (struct extent *extent = extents; !clean && extent < extents + count; extent++) {
        MUST(cuMemcpyDtoHAsync(host + extent->offset, device + extent->offset, extent->size,
                               stream));
        MUST(cuEventRecord(extent->copied, stream));
    }
    for (struct extent *extent = extents; extent < extents + count; extent++) {
        if (!clean)
            MUST(cuEventSynchronize(extent->copied));
        MUST(cuMemUnmap(device + extent->offset, extent->size));
        MUST(cuMemRelease(extent->handle));
        shared->unmapped++;
    }
}

static void take(size_t unmapped_before)
{
    for (struct extent *extent = extents; extent < extents + count; extent++) {
        spin_until(&shared->unmapped, ++unmapped_before);
        map(extent);
        MUST(cuMemcpyHtoDAsync(device + extent->offset, host + extent->offset, extent->size,
                               stream));
    }
    MUST(cuStreamSynchronize(stream));
}

static void prepare(size_t size)
{
    MUST(gpu_open(0));
    stream = gpu_stream();
    host = measure_host_buffer(size);
    device = gpu_reserve(size);
    size_t step = scale_extent(gpu.total);
    count = round_up(size, step) / step;
    extents = calloc(count, sizeof(*extents));
    REQUIRE(extents);
    for (size_t i = 0; i < count; i++) {
        extents[i] = (struct extent){.offset = i * step, .size = min_u64(step, size - i * step)};
        MUST(cuEventCreate(&extents[i].copied, CU_EVENT_DISABLE_TIMING));
        map(&extents[i]);
    }
}

/* Side 0 gives in the even rounds. */
static void run_side(size_t side, size_t size)
{
    prepare(size);
    uint64_t seed = side;
    gpu_fill(device, size, seed);
    if (side == 1)
        give(false);
    for (size_t round = 0; round < ALL_ROUNDS; round++) {
        bool clean = round >= WARM_UPS + ROUNDS, giver = round % 2 == side;
        if (giver && !clean)
            gpu_fill(device, size, seed += 2);
        meet();
        if (giver) {
            give(clean);
        } else {
            uint64_t start = clock_now();
            take((round + 1) * count);
            shared->seconds[round] = measure_since(start);
            REQUIRE(gpu_holds(device, size, seed));
        }
        meet();
    }
}

int main(int argc, char **argv)
{
    size_t size = measure_size_argument(argc, argv);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(shared != MAP_FAILED);
    pid_t child = fork();
    REQUIRE(child >= 0);
    run_side(child == 0, size);
    if (child == 0)
        check_finish();

    int status;
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    measure_report("rewritten", shared->seconds + WARM_UPS, ROUNDS);
    measure_report("clean", shared->seconds + WARM_UPS + ROUNDS, ROUNDS);
    measure_finish();
}
