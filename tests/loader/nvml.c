/*
 * For each GPU index that it reads, prints what both versions of NVML's memory call say, as JSON.
 * Unless it is LINKED to NVML, it loads and unloads that for each look, as Ollama does.
 */
#include <dlfcn.h>
#include <nvml.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef LINKED
#define NVML(name) name
#else
#define NVML(name) ((__typeof__(name) *)dlsym(library, #name))
#endif

#define EXPECT(status, call) expect(status, call, #call)

static void expect(nvmlReturn_t expected, nvmlReturn_t status, const char *call)
{
    if (status != expected) {
        fprintf(stderr, "%s gave %d\n", call, status);
        exit(1);
    }
}

static void look(void *library, unsigned index)
{
    (void)library;
    nvmlDevice_t device = NULL;
    nvmlMemory_t old;
    nvmlMemory_v2_t new = {0};
    EXPECT(NVML_ERROR_UNINITIALIZED, NVML(nvmlDeviceGetMemoryInfo)(device, &old));
    EXPECT(NVML_SUCCESS, NVML(nvmlInit_v2)());
    EXPECT(NVML_SUCCESS, NVML(nvmlDeviceGetHandleByIndex_v2)(index, &device));
    EXPECT(NVML_ERROR_INVALID_ARGUMENT, NVML(nvmlDeviceGetMemoryInfo)(device, NULL));
    EXPECT(NVML_ERROR_ARGUMENT_VERSION_MISMATCH, NVML(nvmlDeviceGetMemoryInfo_v2)(device, &new));
    new.version = nvmlMemory_v2;
    EXPECT(NVML_SUCCESS, NVML(nvmlDeviceGetMemoryInfo)(device, &old));
    EXPECT(NVML_SUCCESS, NVML(nvmlDeviceGetMemoryInfo_v2)(device, &new));
    EXPECT(NVML_SUCCESS, NVML(nvmlShutdown)());
    printf("[{\"total\": %llu, \"used\": %llu, \"free\": %llu}, ", old.total, old.used, old.free);
    printf("{\"total\": %llu, \"reserved\": %llu, \"used\": %llu, \"free\": %llu}]\n", new.total,
           new.reserved, new.used, new.free);
    fflush(stdout);
}

int main(void)
{
    char line[16];
    while (fgets(line, sizeof(line), stdin)) {
        void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY);
        if (!library) {
            fprintf(stderr, "%s\n", dlerror());
            return 1;
        }
        look(library, (unsigned)strtoul(line, NULL, 10));
        dlclose(library);
    }
    return 0;
}
