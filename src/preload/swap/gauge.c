#include "preload/swap/gauge.h"

#include "common/clock.h"
#include "preload/device.h"
#include "preload/loader.h"
#include "preload/thread.h"

#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>

#define OPEN_TIME SECOND

#define FIND(library, name) ((__typeof__(name) *)loader_dlsym()(library, #name))

static __typeof__(nvmlDeviceGetHandleByUUID) *get_handle;
static __typeof__(nvmlDeviceGetMemoryInfo) *get_memory;
static atomic_bool tried, ready;

static void *open_nvml(void *unused)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
    __auto_type init = library ? FIND(library, nvmlInit_v2) : NULL;
    if (init && init() == NVML_SUCCESS) {
        get_handle = FIND(library, nvmlDeviceGetHandleByUUID);
        get_memory = FIND(library, nvmlDeviceGetMemoryInfo);
        ready = get_handle && get_memory;
    }
    tried = true;
    return unused;
}

void gauge_open(void)
{
    static uint64_t deadline;
    if (!deadline && thread_start("cotenant-nvml", open_nvml, NULL, NULL))
        deadline = clock_now() + OPEN_TIME;
    while (!tried && clock_now() < deadline)
        clock_sleep(100 * MICROSECOND);
}

bool gauge_free_bytes(int gpu, uint64_t *bytes)
{
    char name[NVML_DEVICE_UUID_V2_BUFFER_SIZE] = "GPU", *end = name + 3;
    for (size_t i = 0; i < WIRE_UUID_SIZE; i++) {
        bool starts_group = i == 0 || (i >= 4 && i <= 10 && i % 2 == 0);
        end += snprintf(end, 4, "%s%02x", starts_group ? "-" : "", devices[gpu].uuid[i]);
    }
    nvmlDevice_t device;
    nvmlMemory_t memory;
    if (!ready || get_handle(name, &device) || get_memory(device, &memory))
        return false;
    *bytes = memory.free;
    return true;
}
