#include "preload/nvml/calls.h"

#include "common/text.h"
#include "preload/loader.h"
#include "preload/nvml/sight.h"
#include "preload/thread.h"

#include <dlfcn.h>
#include <errno.h>
#include <nvml.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define NVML(name) ((__typeof__(name) *)nvml_address(#name))

void *nvml_wrapper(const char *name)
{
    if (strcmp(name, "nvmlDeviceGetMemoryInfo") == 0)
        return nvmlDeviceGetMemoryInfo;
    return strcmp(name, "nvmlDeviceGetMemoryInfo_v2") == 0 ? nvmlDeviceGetMemoryInfo_v2 : NULL;
}

/* Nothing is kept: programs such as Ollama unload NVML between their looks. */
void *nvml_address(const char *name)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD);
    void *address = loader_dlsym()(library ? library : RTLD_NEXT, name);
    if (library)
        dlclose(library);
    dlerror(); /* our failed look-ups are not the program's */
    return address;
}

static bool read_uuid(nvmlDevice_t device, uint8_t uuid[WIRE_UUID_SIZE])
{
    __auto_type get_uuid = NVML(nvmlDeviceGetUUID);
    char text[NVML_DEVICE_UUID_V2_BUFFER_SIZE];
    return get_uuid && get_uuid(device, text, sizeof(text)) == NVML_SUCCESS &&
           text_parse_uuid(text, uuid);
}

/* Changes the driver's figures into the job's. False if they stand. */
static bool narrow(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    THREAD_UNCANCELLABLE;
    struct sight_card card = {.total = memory->total,
                              .reserved = min_u64(memory->reserved, memory->total)};
    card.used = less_u64(card.total - card.reserved, memory->free);
    int saved = errno;
    bool narrowed = read_uuid(device, card.uuid) && sight_apply(&card);
    errno = saved;
    if (narrowed) {
        memory->total = card.total;
        memory->reserved = card.reserved;
        memory->used = card.used;
        memory->free = card.total - card.reserved - card.used;
    }
    return narrowed;
}

EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
    __auto_type real = NVML(nvmlDeviceGetMemoryInfo_v2);
    nvmlReturn_t status = real ? real(device, memory) : NVML_ERROR_FUNCTION_NOT_FOUND;
    if (status == NVML_SUCCESS && sight_is_in_job())
        narrow(device, memory);
    return status;
}

EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    __auto_type real = NVML(nvmlDeviceGetMemoryInfo);
    nvmlReturn_t status = real ? real(device, memory) : NVML_ERROR_FUNCTION_NOT_FOUND;
    if (status != NVML_SUCCESS || !sight_is_in_job())
        return status;

    /* This version counts what is reserved as used, but a percentage is of the card without it. */
    __auto_type newer = NVML(nvmlDeviceGetMemoryInfo_v2);
    nvmlMemory_v2_t parts = {.version = nvmlMemory_v2};
    if (!newer || newer(device, &parts) != NVML_SUCCESS)
        parts = (nvmlMemory_v2_t){.total = memory->total, .free = memory->free};
    if (narrow(device, &parts))
        *memory = (nvmlMemory_t){
            .total = parts.total, .free = parts.free, .used = parts.total - parts.free};
    return status;
}
