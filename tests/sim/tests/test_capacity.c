/* The card is shared between processes, whatever becomes of them. */
#include "child.h"

#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>

static struct shared {
    atomic_uint held, overdrawn;
    CUipcMemHandle handle;
} * shared;

static void fill_card(void)
{
    CUdeviceptr address;
    child_open_gpu();
    OK(cuMemAlloc(&address, CAPACITY - CONTEXT));
}

static void fill_card_and_stop(void)
{
    fill_card();
    raise(SIGSTOP);
}

static void find_no_room_until_continued(void)
{
    CUcontext context;
    OK(cuInit(0));
    EQUAL(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_OUT_OF_MEMORY);
    raise(SIGSTOP);
    fill_card();
}

static void a_kill_gives_memory_back(void **state)
{
    (void)state;
    pid_t holder = child_start(fill_card_and_stop);
    assert_int_equal(child_wait(holder), -SIGSTOP);
    pid_t waiter = child_start(find_no_room_until_continued);
    assert_int_equal(child_wait(waiter), -SIGSTOP);

    nvmlProcessInfo_t processes[2];
    unsigned count = COUNT_OF(processes);
    setenv("COTENANT_SIM_PID_OFFSET", "1000", 1);
    assert_int_equal(nvmlDeviceGetComputeRunningProcesses(child_gpu(), &count, processes), 0);
    assert_int_equal(count, 1);
    assert_int_equal(processes[0].pid, holder + 1000);
    assert_int_equal(processes[0].usedGpuMemory, CAPACITY);

    child_kill(holder);
    assert_int_equal(child_used(), 0);
    kill(waiter, SIGCONT);
    assert_int_equal(child_wait(waiter), 0);
}

static void fork_and_exec(void)
{
    fill_card();
    int ends[2];
    EQUAL(pipe(ends), 0);
    if (fork() == 0) {
        size_t total;
        bool refused = cuMemGetInfo(NULL, &total) == CUDA_ERROR_NOT_INITIALIZED &&
                       cuInit(0) == CUDA_ERROR_NOT_INITIALIZED;
        EQUAL(write(ends[1], &refused, 1), 1);
        pause(); /* cotenant-sim ends it */
    }
    bool refused = false;
    EQUAL(read(ends[0], &refused, 1), 1);
    EQUAL(refused, true);
    execl("/bin/sh", "sh", "-c", "kill -STOP $$", NULL);
}

static void neither_a_fork_nor_an_exec_keeps_memory(void **state)
{
    (void)state;
    pid_t child = child_start(fork_and_exec);
    assert_int_equal(child_wait(child), -SIGSTOP);
    assert_int_equal(child_used(), 0);
    child_kill(child);
}

CHILD_TEST(memory_needs_no_descriptors)
{
    child_open_gpu();
    for (int fd = STDERR_FILENO + 1; fd < 64; fd++)
        close(fd);
    EQUAL(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}), 0);
    for (unsigned i = 1; i <= 32; i++) {
        CUdeviceptr address = child_map(child_create(PAGE), PAGE);
        OK(cuMemsetD32(address, i, 1));
        EQUAL(child_read(address), i);
    }
    EQUAL(child_used(), CONTEXT + 32 * PAGE);
}

static void churn(void)
{
    child_open_gpu();
    raise(SIGSTOP);
    for (CUdeviceptr address;;)
        if (cuMemAlloc(&address, PAGE) == CUDA_SUCCESS)
            OK(cuMemFree(address));
}

CHILD_TEST(a_stopped_process_blocks_nobody)
{
    pid_t other = child_start(churn);
    EQUAL(child_wait(other), -SIGSTOP);
    child_open_gpu();
    for (int i = 0; i < 200; i++) {
        kill(other, SIGCONT);
        clock_sleep(100 * MICROSECOND);
        kill(other, SIGSTOP);
        EQUAL(child_wait(other), -SIGSTOP);
        OK(cuMemRelease(child_create(CAPACITY - 2 * CONTEXT - PAGE)));
    }
    child_kill(other);
}

static void race_for_most_of_the_card(void)
{
    child_open_gpu();
    for (int won = 0; won < 300;) {
        CUdeviceptr address;
        if (cuMemAlloc(&address, CARD / 2) != CUDA_SUCCESS)
            continue;
        won++;
        shared->overdrawn += shared->held++;
        clock_sleep(MICROSECOND);
        shared->held--;
        OK(cuMemFree(address));
    }
}

static void racers_never_overdraw(void **state)
{
    (void)state;
    pid_t racers[3];
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        racers[i] = child_start(race_for_most_of_the_card);
    for (size_t i = 0; i < COUNT_OF(racers); i++)
        assert_int_equal(child_wait(racers[i]), 0);
    assert_int_equal(shared->overdrawn, 0);
}

static int exported;

static void export_and_pass_on(void)
{
    child_open_gpu();
    CUmemGenericAllocationHandle handle = child_create(2 * PAGE);
    OK(cuMemsetD32(child_map(handle, 2 * PAGE), 7, 1));
    OK(cuCtxSynchronize());
    OK(cuMemExportToShareableHandle(&exported, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                                    0));
    EQUAL(child_used(), CONTEXT + 2 * PAGE);
    char number[16];
    snprintf(number, sizeof(number), "%d", dup(exported));
    execl("/proc/self/exe", "test_capacity", number, NULL);
    abort();
}

static int import(int descriptor)
{
    EQUAL(child_used(), 2 * PAGE);
    child_open_gpu();
    CUmemGenericAllocationHandle handle;
    OK(cuMemImportFromShareableHandle(&handle, (void *)(intptr_t)descriptor,
                                      CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
    close(descriptor);
    CUdeviceptr address = child_map(handle, 2 * PAGE);
    OK(cuMemRelease(handle));
    EQUAL(child_read(address), 7);
    EQUAL(child_used(), CONTEXT + 2 * PAGE);
    OK(cuMemUnmap(address, 2 * PAGE));
    EQUAL(child_used(), CONTEXT);
    return 0;
}

static void exported_memory_lasts_until_its_last_holder(void **state)
{
    (void)state;
    assert_int_equal(child_run(export_and_pass_on), 0);
}

static void offer_by_legacy_handle(void)
{
    CUdeviceptr neighbour, address;
    child_open_gpu();
    OK(cuMemAlloc(&neighbour, KIB));
    OK(cuMemAlloc(&address, KIB));
    OK(cuIpcGetMemHandle(&shared->handle, address));
    raise(SIGSTOP);
    EQUAL(child_read(address), 9);
}

CHILD_TEST(a_legacy_handle_opens_while_its_owner_is_stopped)
{
    pid_t owner = child_start(offer_by_legacy_handle);
    EQUAL(child_wait(owner), -SIGSTOP);
    child_open_gpu();
    CUdeviceptr address, again;
    OK(cuIpcOpenMemHandle(&address, shared->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    OK(cuIpcOpenMemHandle(&again, shared->handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS));
    EQUAL(again, address);
    OK(cuIpcCloseMemHandle(address));
    OK(cuMemsetD32(address, 9, 1));
    EQUAL(child_used(), 2 * CONTEXT + PAGE);
    OK(cuIpcCloseMemHandle(address));
    EQUAL(cuIpcCloseMemHandle(address), CUDA_ERROR_INVALID_VALUE);
    kill(owner, SIGCONT);
    EQUAL(child_wait(owner), 0);
}

int main(int argc, char **argv)
{
    if (argc == 2)
        return import((int)strtol(argv[1], NULL, 10));
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_kill_gives_memory_back),
        cmocka_unit_test(neither_a_fork_nor_an_exec_keeps_memory),
        cmocka_unit_test(memory_needs_no_descriptors),
        cmocka_unit_test(a_stopped_process_blocks_nobody),
        cmocka_unit_test(racers_never_overdraw),
        cmocka_unit_test(exported_memory_lasts_until_its_last_holder),
        cmocka_unit_test(a_legacy_handle_opens_while_its_owner_is_stopped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
