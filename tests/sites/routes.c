/* Takes memory in the way that its first argument names. A test finds a line by its comment. */
#include "driver/support/gpu.h"

#include "common/clock.h"

#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static char **arguments;

static inline __attribute__((always_inline)) CUdeviceptr inlined(size_t bytes)
{
    CUdeviceptr address;
    MUST(cuMemAlloc(&address, bytes)); /* inlined */
    return address;
}

void as_in_cpp(void) __asm__("_ZN5model5Cache4growEm");
APART void as_in_cpp(void)
{
    gpu_fill(inlined(10 * MIB), 10 * MIB, 1); /* method */
}

/* Its frame is found through a saved pointer. */
APART static void realigned(size_t size)
{
    _Alignas(64) volatile char aligned[64] = {1};
    volatile char varying[size];
    varying[0] = aligned[0];
    gpu_alloc(12 * MIB * (size_t)varying[0]); /* realigned */
    aligned[1] = varying[0];
}

APART static void every_route(void)
{
    CUdeviceptr address;
    CUmemGenericAllocationHandle handle;
    CUmemAllocationProp properties = gpu_properties();
    CUstream stream = gpu_stream();
    MUST(cuMemAlloc(&address, 31 * MIB)); /* plain */
    gpu_fill(address, 8 * MIB, 1);
    MUST(cuMemAllocPitch(&address, &(size_t){0}, MIB, 6, 4)); /* pitch */
    for (int i = 0; i < 8; i++) {
        MUST(cuMemAlloc(&address, MIB)); /* small written */
        gpu_fill(address, MIB, 1);
        MUST(cuMemAlloc(&address, MIB)); /* small blank */
    }
    MUST(cuMemAllocAsync(&address, 14 * MIB, stream)); /* returned */
    MUST(cuMemFreeAsync(address, stream));
    MUST(cuMemAllocAsync(&address, 14 * MIB, stream));                 /* reused */
    MUST(cuMemCreate(&handle, 18 * MIB, &properties, 0));              /* handle */
    MUST(cuMemAllocManaged(&address, 20 * MIB, CU_MEM_ATTACH_GLOBAL)); /* managed */
    as_in_cpp();
    realigned(strlen(arguments[0]));
}

APART static void driver(void)
{
    static const char code[] = ".version 7.0\n.target sm_50\n.address_size 64\n"
                               ".global .b8 table[%d];\n.visible .entry none() { ret; }\n";
    char text[sizeof(code) + 16];
    CUmodule first, second;
    snprintf(text, sizeof(text), code, 4 << 20);
    MUST(cuModuleLoadData(&first, text)); /* unloaded module */
    snprintf(text, sizeof(text), code, 6 << 20);
    MUST(cuModuleLoadData(&second, text)); /* module */
    MUST(cuModuleUnload(first));
    CUdeviceptr address = gpu_alloc(2 * MIB);
    for (int i = 0; i < 3; i++)
        MUST(gpu_launch(gpu.deep, NULL, address, 8, 1)); /* stack */
    MUST(cuCtxSynchronize());

    CUmemPoolProps properties = gpu_pool_properties();
    properties.handleTypes = CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR;
    CUmemoryPool pool;
    MUST(cuMemPoolCreate(&pool, &properties));
    MUST(cuMemAllocFromPoolAsync(&address, 32 * MIB, pool, NULL)); /* the driver's pool */
    MUST(cuCtxSynchronize());
}

APART static void spike(void)
{
    CUdeviceptr address;
    MUST(cuMemAlloc(&address, 16 * MIB));  /* kept */
    MUST(cuMemAlloc(&address, 100 * MIB)); /* spike */
    MUST(cuMemFree(address));
    MUST(cuMemAlloc(&address, 40 * MIB)); /* afterwards */
}

/* Given the time, a scan finds it blank while an older peak still stands. */
APART static void later_peak(void)
{
    CUdeviceptr address;
    MUST(cuMemFree(gpu_alloc(20 * MIB)));
    MUST(cuMemAlloc(&address, 10 * MIB)); /* below the old peak */
    clock_sleep(500 * MILLISECOND);
    gpu_alloc(20 * MIB);
}

APART static void refused(void)
{
    CUdeviceptr address;
    spike();
    EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&address, 480 * MIB)); /* refused */
    gpu_free_bytes(); /* which waits until the daemon knows */
    raise(SIGKILL);
}

APART static void refused_launch(void)
{
    CUdeviceptr address = gpu_alloc(2 * MIB);
    EXPECT(CUDA_ERROR_OUT_OF_MEMORY, gpu_launch(gpu.deep, NULL, address, 8, 1)); /* no stack */
}

APART static void plugins(void)
{
    for (size_t i = 1; arguments[i]; i++) {
        void *library = dlopen(arguments[i], RTLD_NOW);
        REQUIRE(library);
        CHECK(((int (*)(size_t))dlsym(library, "plugin_hold"))(i * 10 * MIB));
        dlclose(library);
    }
    puts("unloaded");
    fflush(stdout);
    getchar();
}

static void *allocate_until(void *is_over)
{
    MUST(cuCtxSetCurrent(gpu.context));
    while (!*(atomic_bool *)is_over)
        MUST(cuMemFree(gpu_alloc(512)));
    return NULL;
}

/* Loads, runs and unloads Python, while a thread that knows nothing of it allocates. */
APART static void interpreters(void)
{
    pthread_t thread;
    atomic_bool is_over = false;
    gpu_alloc(512);
    REQUIRE(pthread_create(&thread, NULL, allocate_until, &is_over) == 0);
    for (int round = 0; round < 20; round++) {
        void *library = dlopen(arguments[1], RTLD_NOW);
        REQUIRE(library);
        if (round % 5 == 4) {
            ((void (*)(int))dlsym(library, "Py_InitializeEx"))(0);
            ((void (*)(void))dlsym(library, "Py_Finalize"))();
        }
        dlclose(library);
    }
    is_over = true;
    pthread_join(thread, NULL);
}

APART static void on_fiber(void)
{
    CHECK(gpu_alloc(10 * MIB)); /* fiber */
}

APART static void fiber(void)
{
    static char stack[512 * KIB];
    static ucontext_t home, away;
    getcontext(&away);
    away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof(stack)};
    away.uc_link = &home;
    makecontext(&away, on_fiber, 0);
    swapcontext(&home, &away);
}

/* For each line of its input, allocates and frees so many times. Then it keeps one more. */
APART static void churn(void)
{
    CUdeviceptr address;
    gpu_alloc(512);
    puts("ready");
    fflush(stdout);
    for (char line[32]; fgets(line, sizeof(line), stdin); fflush(stdout)) {
        for (long left = strtol(line, NULL, 10); left > 0; left--) {
            MUST(cuMemAlloc(&address, 512));
            MUST(cuMemFree(address));
        }
        MUST(cuMemAlloc(&address, 10 * MIB)); /* after churning */
        printf("%d\n", getpid());
    }
}

static void *outlive(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    MUST(gpu_open(0));
    CHECK(gpu_alloc(10 * MIB)); /* without main */
    check_finish();
}

int main(int argc, char **argv)
{
#define WAY(function)       \
    {                       \
#function, function \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {WAY(every_route), WAY(driver), WAY(spike), WAY(refused),      WAY(refused_launch),
                WAY(plugins),     WAY(fiber),  WAY(churn), WAY(interpreters), WAY(later_peak)};
    REQUIRE(argc > 1);
    arguments = argv + 1;
    if (strcmp(argv[1], "without_main") == 0) {
        static pthread_t own, other;
        own = pthread_self();
        REQUIRE(pthread_create(&other, NULL, outlive, &own) == 0);
        pthread_exit(NULL);
    }
    MUST(gpu_open(0)); /* context */
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        if (strcmp(argv[1], ways[i].name) == 0)
            ways[i].run(); /* main */
    check_finish();
}
