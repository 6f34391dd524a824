#include "gpu.h"

#include "common/clock.h"

#define BLOCK_THREADS 256
#define MOST_BLOCKS 2048

/* Every driver has this version, but cuda.h declares only the newest. */
CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, CUdevice device);

struct gpu gpu;

CUresult gpu_open(int ordinal)
{
    CUdevice device;
    CUcontext context;
    MUST(cuInit(0));
    MUST(cuDeviceGet(&device, ordinal));
    CUresult status = cuDevicePrimaryCtxRetain(&context, device);
    if (status == CUDA_SUCCESS) {
        MUST(cuCtxSetCurrent(context));
        gpu_load();
    }
    return status;
}

void gpu_load(void)
{
    MUST(cuCtxGetCurrent(&gpu.context));
    MUST(cuCtxGetDevice(&gpu.device));
    MUST(cuDeviceTotalMem(&gpu.total, gpu.device));
    gpu.large = 2 * scale_extent(gpu.total) + PAGE_BYTES;

    CUmodule module;
    MUST(cuModuleLoadData(&module, kernels_ptx));
#define FIND(name) MUST(cuModuleGetFunction(&gpu.name, module, #name));
    KERNELS(FIND)

    void *flag;
    MUST(cuMemHostAlloc(&flag, 2 * sizeof(*gpu.flag), CU_MEMHOSTALLOC_DEVICEMAP));
    MUST(cuMemHostGetDevicePointer(&gpu.flag_address, flag, 0));
    gpu.flag = flag;
    *gpu.flag = 0;
}

CUcontext gpu_create_context(void)
{
    CUcontext context;
    MUST(cuCtxCreate_v2(&context, 0, gpu.device));
    gpu_load();
    return context;
}

int gpu_driver_version(void)
{
    int version;
    MUST(cuDriverGetVersion(&version));
    return version;
}

int gpu_attribute(CUdevice_attribute which)
{
    int value;
    MUST(cuDeviceGetAttribute(&value, which, gpu.device));
    return value;
}

CUdeviceptr gpu_alloc(size_t bytes)
{
    CUdeviceptr address;
    MUST(cuMemAlloc(&address, bytes));
    return address;
}

CUstream gpu_stream(void)
{
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

size_t gpu_free_bytes(void)
{
    size_t free_bytes, total;
    MUST(cuMemGetInfo(&free_bytes, &total));
    return free_bytes;
}

CUresult gpu_launch(CUfunction kernel, CUstream stream, CUdeviceptr address, size_t bytes,
                    uint64_t value)
{
    uint64_t words = bytes / 8;
    void *arguments[] = {&address, &words, &value, &gpu.flag_address};
    unsigned blocks = (unsigned)min_u64(words / BLOCK_THREADS + 1, MOST_BLOCKS);
    return cuLaunchKernel(kernel, blocks, 1, 1, BLOCK_THREADS, 1, 1, 0, stream, arguments, NULL);
}

void gpu_fill(CUdeviceptr address, size_t bytes, uint64_t seed)
{
    MUST(gpu_launch(gpu.fill, NULL, address, bytes, seed));
    MUST(cuStreamSynchronize(NULL));
}

bool gpu_holds(CUdeviceptr address, size_t bytes, uint64_t seed)
{
    *gpu.flag = 0;
    return OK(gpu_launch(gpu.verify, NULL, address, bytes, seed)) &&
           OK(cuStreamSynchronize(NULL)) && !*gpu.flag;
}

uint64_t gpu_read(CUdeviceptr address)
{
    uint64_t word = 0;
    OK(cuMemcpyDtoH(&word, address, sizeof(word)));
    return word;
}

/* The kernel waits for the word after the flag. */
void gpu_hold_up(CUstream stream)
{
    gpu.flag[0] = gpu.flag[1] = 0;
    MUST(gpu_launch(gpu.await, stream, gpu.flag_address + 8, 8, 5 * SECOND));
}

void gpu_let_go(CUstream stream)
{
    gpu.flag[1] = 1;
    OK(cuStreamSynchronize(stream));
    bool waited_in_vain = gpu.flag[0];
    CHECK(!waited_in_vain);
}

CUmemoryPool gpu_default_pool(void)
{
    CUmemoryPool pool;
    MUST(cuDeviceGetDefaultMemPool(&pool, gpu.device));
    return pool;
}

CUmemPoolProps gpu_pool_properties(void)
{
    return (CUmemPoolProps){.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                            .location = gpu_properties().location};
}

CUdeviceptr gpu_alloc_async(size_t bytes, CUstream stream)
{
    CUdeviceptr address;
    MUST(cuMemAllocAsync(&address, bytes, stream));
    return address;
}

uint64_t gpu_pool_figure(CUmemoryPool pool, CUmemPool_attribute which)
{
    cuuint64_t value = 0;
    OK(cuMemPoolGetAttribute(pool, which, &value));
    return value;
}

void gpu_pool_set(CUmemoryPool pool, CUmemPool_attribute which, uint64_t value)
{
    OK(cuMemPoolSetAttribute(pool, which, &value));
}

CUmemAllocationProp gpu_properties(void)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu.device},
    };
}

CUresult gpu_set_access(CUdeviceptr address, size_t bytes, CUmemAccess_flags flags)
{
    CUmemAccessDesc access = {.location = gpu_properties().location, .flags = flags};
    return cuMemSetAccess(address, bytes, &access, 1);
}

CUmemGenericAllocationHandle gpu_create(size_t bytes)
{
    CUmemAllocationProp properties = gpu_properties();
    CUmemGenericAllocationHandle handle;
    MUST(cuMemCreate(&handle, bytes, &properties, 0));
    return handle;
}

CUdeviceptr gpu_reserve(size_t bytes)
{
    CUdeviceptr address;
    MUST(cuMemAddressReserve(&address, bytes, 0, 0, 0));
    return address;
}

CUdeviceptr gpu_map(CUmemGenericAllocationHandle handle, size_t bytes)
{
    CUdeviceptr address = gpu_reserve(bytes);
    MUST(cuMemMap(address, bytes, 0, handle, 0));
    MUST(gpu_set_access(address, bytes, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    return address;
}

void gpu_unmap(CUdeviceptr address, size_t bytes)
{
    OK(cuMemUnmap(address, bytes));
    OK(cuMemAddressFree(address, bytes));
}
