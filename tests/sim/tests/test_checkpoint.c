/* The checkpoint calls, on a machine whose first two GPUs have one chip and the third another. */
#include "child.h"

#include <pthread.h>
#include <stdatomic.h>

static uint64_t used(unsigned index)
{
    nvmlDevice_t gpu = child_gpu();
    nvmlMemory_v2_t memory = {.version = nvmlMemory_v2};
    OK(nvmlDeviceGetHandleByIndex(index, &gpu));
    OK(nvmlDeviceGetMemoryInfo_v2(gpu, &memory));
    return memory.used;
}

/* From another process, since NVML does not answer a checkpointed one. */
static void find_the_card_empty(void)
{
    EQUAL(used(0), 0);
    unsigned processes = 0;
    OK(nvmlDeviceGetComputeRunningProcesses(child_gpu(), &processes, NULL));
}

static CUprocessState process_state(void)
{
    CUprocessState state;
    OK(cuCheckpointProcessGetState(getpid(), &state));
    return state;
}

static CUdeviceptr open_with_data(void)
{
    CUdeviceptr address;
    child_open_gpu();
    OK(cuMemAlloc(&address, PAGE));
    OK(cuMemsetD32Async(address, 7, PAGE / 4, NULL));
    return address;
}

static void checkpoint(void)
{
    OK(cuCheckpointProcessLock(getpid(), NULL));
    OK(cuCheckpointProcessCheckpoint(getpid(), NULL));
}

static CUresult restore(CUcheckpointGpuPair *pairs, unsigned count)
{
    CUcheckpointRestoreArgs options = {.gpuPairs = pairs, .gpuPairsCount = count};
    return cuCheckpointProcessRestore(getpid(), &options);
}

CHILD_TEST(a_checkpoint_leaves_the_card_and_comes_back)
{
    CUdeviceptr address = open_with_data();
    CUdeviceptr mapped = child_map(child_create(PAGE), PAGE);
    OK(cuMemsetD32(mapped, 9, 1));
    EQUAL(cuCheckpointProcessCheckpoint(getpid(), NULL), CUDA_ERROR_ILLEGAL_STATE);
    checkpoint();
    EQUAL(process_state(), CU_PROCESS_STATE_CHECKPOINTED);
    EQUAL(child_run(find_the_card_empty), 0);
    EQUAL(cuCheckpointProcessUnlock(getpid(), NULL), CUDA_ERROR_ILLEGAL_STATE);
    OK(restore(NULL, 0));
    EQUAL(process_state(), CU_PROCESS_STATE_LOCKED);
    OK(cuCheckpointProcessUnlock(getpid(), NULL));
    EQUAL(used(0), CONTEXT + 2 * PAGE);
    EQUAL(child_read(address), 7);
    EQUAL(child_read(mapped), 9);
}

static atomic_bool answered;

static void *set_current(void *context)
{
    OK(cuCtxSetCurrent(context));
    answered = true;
    return NULL;
}

CHILD_TEST(other_calls_wait_for_the_unlock)
{
    CUcontext context;
    CUdevice device;
    pthread_t thread;
    child_open_gpu();
    checkpoint();
    OK(cuCtxGetCurrent(&context));
    OK(cuCtxGetDevice(&device));
    OK(pthread_create(&thread, NULL, set_current, context));
    OK(restore(NULL, 0));
    usleep(50000);
    EQUAL(answered, false);
    OK(cuCheckpointProcessUnlock(getpid(), NULL));
    OK(pthread_join(thread, NULL));
}

static void await_answer(void *unused)
{
    (void)unused;
    while (!answered)
        usleep(1000);
}

CHILD_TEST(the_lock_waits_for_queued_work)
{
    child_open_gpu();
    OK(cuLaunchHostFunc(NULL, await_answer, NULL));
    EQUAL(cuCheckpointProcessLock(getpid(), &(CUcheckpointLockArgs){.timeoutMs = 5}),
          CUDA_ERROR_NOT_READY);
    EQUAL(cuStreamQuery(NULL), CUDA_ERROR_NOT_READY);
    answered = true;
    checkpoint();
}

CHILD_TEST(pairs_move_it_to_a_gpu_of_the_same_chip)
{
    setenv("CUDA_VISIBLE_DEVICES", "0,1,2", 1);
    CUdeviceptr address = open_with_data();
    CUuuid a, b, other, now;
    OK(cuDeviceGetUuid(&a, 0));
    OK(cuDeviceGetUuid(&b, 1));
    OK(cuDeviceGetUuid(&other, 2));
    checkpoint();
    CUcheckpointGpuPair right[] = {{a, b}, {b, a}, {other, other}};
    CUcheckpointGpuPair wrong[][3] = {
        {{a, other}, {b, b}, {other, a}},
        {{a, b}, {b, b}, {other, other}},
        {{a, {{1}}}, {b, a}, {other, other}},
    };
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        EQUAL(restore(wrong[i], 3), CUDA_ERROR_INVALID_VALUE);
    EQUAL(restore(right, 2), CUDA_ERROR_INVALID_VALUE);
    OK(restore(right, 3));
    OK(cuCheckpointProcessUnlock(getpid(), NULL));
    EQUAL(used(0), 0);
    EQUAL(used(1), CONTEXT + PAGE);
    OK(cuDeviceGetUuid(&now, 0));
    EQUAL(now.bytes[0], b.bytes[0]);
    EQUAL(child_read(address), 7);
    OK(cuMemFree(address));
    EQUAL(used(1), CONTEXT);
}

static void fill_the_card(void)
{
    child_open_gpu();
    child_create(CAPACITY - CONTEXT);
    raise(SIGSTOP);
}

static void restore_later(void)
{
    child_open_gpu();
    checkpoint();
    raise(SIGSTOP);
    EQUAL(restore(NULL, 0), CUDA_ERROR_OUT_OF_MEMORY);
    raise(SIGSTOP);
    EQUAL(restore(NULL, 0), CUDA_ERROR_OPERATING_SYSTEM);
}

static void a_restore_onto_a_full_card_fails_for_good(void **state)
{
    (void)state;
    pid_t parked = child_start(restore_later);
    assert_int_equal(child_wait(parked), -SIGSTOP);
    pid_t filler = child_start(fill_the_card);
    assert_int_equal(child_wait(filler), -SIGSTOP);
    kill(parked, SIGCONT);
    assert_int_equal(child_wait(parked), -SIGSTOP);
    child_kill(filler);
    kill(parked, SIGCONT);
    assert_int_equal(child_wait(parked), 0);
}

CHILD_TEST(a_host_backed_handle_cannot_be_restored)
{
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA};
    CUmemGenericAllocationHandle handle;
    child_open_gpu();
    OK(cuMemCreate(&handle, PAGE, &properties, 0));
    child_map(handle, PAGE);
    checkpoint();
    EQUAL(restore(NULL, 0), CUDA_ERROR_UNKNOWN);
    EQUAL(process_state(), CU_PROCESS_STATE_FAILED);
}

CHILD_TEST(managed_memory_cannot_be_checkpointed)
{
    CUdeviceptr address;
    child_open_gpu();
    OK(cuMemAllocManaged(&address, PAGE, CU_MEM_ATTACH_GLOBAL));
    OK(cuCheckpointProcessLock(getpid(), NULL));
    EQUAL(cuCheckpointProcessCheckpoint(getpid(), NULL), CUDA_ERROR_NOT_SUPPORTED);
}

CHILD_TEST(exported_memory_cannot_be_checkpointed)
{
    CUipcMemHandle handle;
    OK(cuIpcGetMemHandle(&handle, open_with_data()));
    OK(cuCheckpointProcessLock(getpid(), NULL));
    EQUAL(cuCheckpointProcessCheckpoint(getpid(), NULL), CUDA_ERROR_NOT_SUPPORTED);
}

CHILD_TEST(an_injected_failure_leaves_the_state)
{
    setenv("COTENANT_SIM_FAIL",
           "cuCheckpointProcessLock:1,cuCheckpointProcessCheckpoint:1,"
           "cuCheckpointProcessRestore:1,cuCheckpointProcessUnlock:1",
           1);
    CUdeviceptr address = open_with_data();
    EQUAL(cuCheckpointProcessLock(getpid(), NULL), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuCheckpointProcessLock(getpid(), NULL));
    EQUAL(cuCheckpointProcessCheckpoint(getpid(), NULL), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuCheckpointProcessCheckpoint(getpid(), NULL));
    EQUAL(cuCheckpointProcessRestore(getpid(), NULL), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuCheckpointProcessRestore(getpid(), NULL));
    EQUAL(cuCheckpointProcessUnlock(getpid(), NULL), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuCheckpointProcessUnlock(getpid(), NULL));
    EQUAL(child_read(address), 7);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_checkpoint_leaves_the_card_and_comes_back),
        cmocka_unit_test(other_calls_wait_for_the_unlock),
        cmocka_unit_test(the_lock_waits_for_queued_work),
        cmocka_unit_test(pairs_move_it_to_a_gpu_of_the_same_chip),
        cmocka_unit_test(a_restore_onto_a_full_card_fails_for_good),
        cmocka_unit_test(a_host_backed_handle_cannot_be_restored),
        cmocka_unit_test(managed_memory_cannot_be_checkpointed),
        cmocka_unit_test(exported_memory_cannot_be_checkpointed),
        cmocka_unit_test(an_injected_failure_leaves_the_state),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
