/* Which calls wait for a running kernel, and hold up other threads while they do. */
#include "support/gpu.h"
#include "support/self.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>

static CUstream busy, idle;
static CUdeviceptr scratch;
static sem_t calling;
static bool held_up;

static void *call_meanwhile(void *unused)
{
    OK(cuCtxSetCurrent(gpu.context));
    sem_wait(&calling);
    clock_sleep(150 * MILLISECOND);
    OK(cuMemsetD8Async(scratch, 0, 8, idle));
    held_up = cuStreamQuery(busy) == CUDA_SUCCESS;
    return unused;
}

static pthread_t begin(const char *name)
{
    check_case("%s", name);
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, call_meanwhile, NULL) == 0);
    OK(gpu_launch(gpu.delay, busy, scratch, 8, 300 * MILLISECOND));
    sem_post(&calling);
    return thread;
}

/* No program relies on being held up, so cotenant need not do it. */
static void end(pthread_t thread)
{
    OK(cuStreamQuery(busy));
    pthread_join(thread, NULL);
    CHECK(held_up || self_managed());
}

int main(void)
{
    MUST(gpu_open(0));
    sem_init(&calling, 0, 0);
    busy = gpu_stream();
    idle = gpu_stream();
    scratch = gpu_alloc(KIB);
    CUdeviceptr plain = gpu_alloc(gpu.large), pooled = gpu_alloc_async(MIB, idle);
    CUdeviceptr mapped = gpu_map(gpu_create(gpu.large), gpu.large);
    void *host = mmap(NULL, MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    MUST(cuMemHostRegister(host, MIB, 0));
    OK(cuMemsetD8Async(scratch, 0, 8, idle));
    OK(cuStreamSynchronize(idle));
    self_evict();

    pthread_t thread = begin("cuMemFree");
    OK(cuMemFree(plain));
    end(thread);

    thread = begin("cuMemHostUnregister");
    OK(cuMemHostUnregister(host));
    end(thread);

    check_case("no wait");
    gpu_hold_up(busy);
    OK(cuMemUnmap(mapped, gpu.large));
    if (!self_managed()) /* under cotenant it waits, as it does for cuMemAlloc's memory */
        OK(cuMemFree(pooled));
    gpu_let_go(busy);
    check_finish();
}
