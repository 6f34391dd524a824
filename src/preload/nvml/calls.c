#include "preload/nvml/calls.h"

#include "common/text.h"
#include "preload/loader.h"
#include "preload/nvml/sight.h"
#include "preload/place/place.h"
#include "preload/room/wait.h"
#include "preload/thread.h"

#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <dlfcn.h>
#include <errno.h>
#include <nvml.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))
#define NVML(name) ((__typeof__(name) *)nvml_address(#name))

static void leave_lobby(const bool *entered)
{
    if (*entered)
        room_leave_lobby();
}

/* Until the end of the scope: NVML blocks in a parked process. */
#define AWAKE                                                                \
    __attribute__((cleanup(leave_lobby))) bool entered = room_enter_lobby(); \
    if (!entered)                                                            \
    return NVML_ERROR_NOT_READY

void *nvml_wrapper(const char *name)
{
#define WRAPS(call)               \
    if (strcmp(name, #call) == 0) \
    return call
    WRAPS(nvmlDeviceGetCount);
    WRAPS(nvmlDeviceGetCount_v2);
    WRAPS(nvmlDeviceGetHandleByIndex);
    WRAPS(nvmlDeviceGetHandleByIndex_v2);
    WRAPS(nvmlDeviceGetIndex);
    WRAPS(nvmlDeviceGetMemoryInfo);
    WRAPS(nvmlDeviceGetMemoryInfo_v2);
    return NULL;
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
    AWAKE;
    __auto_type real = NVML(nvmlDeviceGetMemoryInfo_v2);
    nvmlReturn_t status = real ? real(device, memory) : NVML_ERROR_FUNCTION_NOT_FOUND;
    if (status == NVML_SUCCESS && sight_is_in_job())
        narrow(device, memory);
    return status;
}

EXPORT nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
    AWAKE;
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

static nvmlReturn_t get_count(__typeof__(nvmlDeviceGetCount) *real, unsigned *count)
{
    AWAKE;
    nvmlReturn_t status = real ? real(count) : NVML_ERROR_FUNCTION_NOT_FOUND;
    if (status == NVML_SUCCESS)
        *count = (unsigned)min_u64(*count, place_nvml_count());
    return status;
}

EXPORT nvmlReturn_t nvmlDeviceGetCount(unsigned *count)
{
    return get_count(NVML(nvmlDeviceGetCount), count);
}

EXPORT nvmlReturn_t nvmlDeviceGetCount_v2(unsigned *count)
{
    return get_count(NVML(nvmlDeviceGetCount_v2), count);
}

static nvmlReturn_t get_handle(__typeof__(nvmlDeviceGetHandleByIndex) *real, unsigned index,
                               nvmlDevice_t *device)
{
    AWAKE;
    return real ? real(place_nvml_to_machine(index), device) : NVML_ERROR_FUNCTION_NOT_FOUND;
}

EXPORT nvmlReturn_t nvmlDeviceGetHandleByIndex(unsigned index, nvmlDevice_t *device)
{
    return get_handle(NVML(nvmlDeviceGetHandleByIndex), index, device);
}

EXPORT nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t *device)
{
    return get_handle(NVML(nvmlDeviceGetHandleByIndex_v2), index, device);
}

EXPORT nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned *index)
{
    AWAKE;
    __auto_type real = NVML(nvmlDeviceGetIndex);
    nvmlReturn_t status = real ? real(device, index) : NVML_ERROR_FUNCTION_NOT_FOUND;
    if (status == NVML_SUCCESS)
        *index = place_nvml_from_machine(*index);
    return status;
}
