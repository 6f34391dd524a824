/*
 * Says which GPUs it sees. Takes its steps as arguments; those that look print one line of JSON.
 *
 *   NAME=VALUE   sets a variable
 *   cuda         cuInit's "status", the "gpus" by UUID, and the "variable" afterwards
 *   count        NVML's "count", and the "variable"
 *   nvml         NVML's "gpus" by UUID, and the "indices" that they give for themselves
 *   bus ID       the "status" of a look-up of that PCI address
 *   ordinal N    the "status" of cuDeviceGet, and of making a "context" there
 *   load FILE    has another thread open that library, and goes on once it is in its constructor
 *   wait         reads a line
 *   child ...    runs the rest as a command, and waits for it
 */
#include <cuda.h>
#include <dlfcn.h>
#include <nvml.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define NVML(name) ((__typeof__(name) *)dlsym(dlopen("libnvidia-ml.so.1", RTLD_LAZY), #name))

static void end_with_variable(void)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    printf(visible ? "\"variable\": \"%s\"}\n" : "\"variable\": null}\n", visible);
}

static void show_cuda(void)
{
    int count = 0;
    printf("{\"status\": %d, \"gpus\": [", cuInit(0));
    cuDeviceGetCount(&count);
    for (int ordinal = 0; ordinal < count; ordinal++) {
        CUdevice device;
        CUuuid uuid;
        if (cuDeviceGet(&device, ordinal) || cuDeviceGetUuid(&uuid, device))
            abort();
        printf("%s\"GPU", ordinal ? ", " : "");
        for (int i = 0; i < 16; i++)
            printf("%s%02x", i == 0 || (i >= 4 && i <= 10 && i % 2 == 0) ? "-" : "",
                   (unsigned char)uuid.bytes[i]);
        printf("\"");
    }
    printf("], ");
    end_with_variable();
}

static unsigned count_by_nvml(void)
{
    unsigned count = 0;
    if (NVML(nvmlInit_v2)() || NVML(nvmlDeviceGetCount_v2)(&count))
        abort();
    return count;
}

static void show_nvml(void)
{
    unsigned count = count_by_nvml(), indices[64];
    printf("{\"gpus\": [");
    for (unsigned i = 0; i < count; i++) {
        nvmlDevice_t device;
        char uuid[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
        if (NVML(nvmlDeviceGetHandleByIndex_v2)(i, &device) ||
            NVML(nvmlDeviceGetUUID)(device, uuid, sizeof(uuid)) ||
            NVML(nvmlDeviceGetIndex)(device, &indices[i]))
            abort();
        printf("%s\"%s\"", i ? ", " : "", uuid);
    }
    printf("], \"indices\": [");
    for (unsigned i = 0; i < count; i++)
        printf("%s%u", i ? ", " : "", indices[i]);
    printf("]}\n");
}

static void try_ordinal(int ordinal)
{
    CUdevice device;
    CUcontext context;
    printf("{\"status\": %d, ", cuDeviceGet(&device, ordinal));
    printf("\"context\": %d}\n", cuDevicePrimaryCtxRetain(&context, ordinal));
}

atomic_bool in_constructor;

static void *open_library(void *file)
{
    if (!dlopen(file, RTLD_NOW))
        abort();
    return NULL;
}

static void load(char *file)
{
    pthread_t thread;
    int version; /* the first call needs the loader too */
    if (cuDriverGetVersion(&version) || pthread_create(&thread, NULL, open_library, file))
        abort();
    pthread_detach(thread);
    while (!in_constructor)
        usleep(1000);
}

static int run(char **command)
{
    pid_t child;
    int status = 1;
    if (posix_spawnp(&child, command[0], NULL, NULL, command, environ) == 0)
        waitpid(child, &status, 0);
    return status != 0;
}

int main(int argc, char **argv)
{
    (void)argc;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (char **step = argv + 1; *step; step++) {
        CUdevice device;
        char line[16];
        if (strchr(*step, '=')) {
            putenv(*step);
        } else if (strcmp(*step, "cuda") == 0) {
            show_cuda();
        } else if (strcmp(*step, "count") == 0) {
            printf("{\"count\": %u, ", count_by_nvml());
            end_with_variable();
        } else if (strcmp(*step, "nvml") == 0) {
            show_nvml();
        } else if (strcmp(*step, "bus") == 0 && step[1]) {
            printf("{\"status\": %d}\n", cuDeviceGetByPCIBusId(&device, *++step));
        } else if (strcmp(*step, "ordinal") == 0 && step[1]) {
            try_ordinal((int)strtol(*++step, NULL, 10));
        } else if (strcmp(*step, "load") == 0 && step[1]) {
            load(*++step);
        } else if (strcmp(*step, "child") == 0 && step[1]) {
            return run(step + 1);
        } else if (strcmp(*step, "wait") != 0 || !fgets(line, sizeof(line), stdin)) {
            return 2;
        }
    }
    return 0;
}
