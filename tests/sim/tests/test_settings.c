/* Injected faults, and the options of the machine: this one has driver 12000 and a slow link. */
#include "child.h"

#include <dlfcn.h>

#define LINK (64 * MIB)

CHILD_TEST(the_chosen_calls_fail)
{
    setenv("COTENANT_SIM_FAIL", "cuMemAlloc:2,cuMemsetD8_v2:2+:999", 1);
    CUdeviceptr address, refused;
    child_open_gpu();
    OK(cuMemAlloc(&address, PAGE));
    EQUAL(cuMemAlloc(&refused, PAGE), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemAlloc(&address, PAGE));
    EQUAL(child_used(), CONTEXT + 2 * PAGE);
    OK(cuMemsetD8(address, 0, 1));
    EQUAL(cuMemsetD8(address, 0, 1), CUDA_ERROR_UNKNOWN);
    EQUAL(cuMemsetD8(address, 0, 1), CUDA_ERROR_UNKNOWN);
}

static void create_with_signals(void)
{
    setenv("COTENANT_SIM_SIGNAL", "cuMemCreate:2:STOP,cuMemCreate:3:KILL", 1);
    child_open_gpu();
    for (int i = 0; i < 3; i++)
        child_create(PAGE);
}

static void signals_come_before_the_chosen_calls(void **state)
{
    (void)state;
    pid_t child = child_start(create_with_signals);
    assert_int_equal(child_wait(child), -SIGSTOP);
    assert_int_equal(child_used(), CONTEXT + PAGE);
    kill(child, SIGCONT);
    assert_int_equal(child_wait(child), -SIGKILL);
}

static void a_mistyped_rule_ends_the_program(void **state)
{
    (void)state;
    const char *rules[] = {"cuMemCreat:1", "cuMemCreate", "cuMemCreate:0", "cuMemCreate:1:x"};
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        setenv("COTENANT_SIM_FAIL", rules[i], 1);
        int status = child_run(child_open_gpu);
        unsetenv("COTENANT_SIM_FAIL");
        assert_int_equal(status, 2);
    }
}

static void *resolve(const char *name, int version, cuuint64_t flags,
                     CUdriverProcAddressQueryResult expected)
{
    void *function;
    CUdriverProcAddressQueryResult status;
    OK(cuGetProcAddress(name, &function, version, flags, &status));
    EQUAL(status, expected);
    return function;
}

CHILD_TEST(an_older_driver_lacks_newer_calls)
{
    int version;
    OK(cuDriverGetVersion(&version));
    EQUAL(version, 12000);
    EQUAL(resolve("cuCtxRecordEvent", version, 0, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND), NULL);
    EQUAL(resolve("cuMemCreate", 9000, 0, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT), NULL);
    EQUAL(resolve("cuCtxCreate", version, 0, 0), dlsym(RTLD_DEFAULT, "cuCtxCreate_v3"));
    EQUAL(resolve("cuMemcpy2D", version, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, 0),
          dlsym(RTLD_DEFAULT, "cuMemcpy2D_v2_ptds"));
    child_open_gpu();
    EQUAL(cuCtxRecordEvent(NULL, NULL), CUDA_ERROR_NOT_SUPPORTED);
}

CHILD_TEST(visible_devices_are_chosen_and_ordered)
{
    char list[NVML_DEVICE_UUID_V2_BUFFER_SIZE + 2] = "1,";
    EQUAL(nvmlDeviceGetUUID(child_gpu(), list + 2, sizeof(list) - 2), NVML_SUCCESS);
    setenv("CUDA_VISIBLE_DEVICES", "", 1);
    EQUAL(cuInit(0), CUDA_ERROR_NO_DEVICE);
    setenv("CUDA_VISIBLE_DEVICES", list, 1);
    child_open_gpu();
    EQUAL(child_used(), 0);
    CUcontext context;
    OK(cuDevicePrimaryCtxRetain(&context, 1));
    EQUAL(child_used(), CONTEXT);
}

/* A lower bound, which no load on the host can break. */
CHILD_TEST(a_copy_is_no_faster_than_the_link)
{
    void *host;
    CUdeviceptr address;
    child_open_gpu();
    OK(cuMemAllocHost(&host, 2 * PAGE));
    OK(cuMemAlloc(&address, 2 * PAGE));
    uint64_t start = clock_now();
    OK(cuMemcpyHtoD(address, host, 2 * PAGE));
    OK(cuMemcpyDtoH(host, address, 2 * PAGE));
    EQUAL(clock_now() - start >= 4 * PAGE * SECOND / LINK, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_chosen_calls_fail),
        cmocka_unit_test(signals_come_before_the_chosen_calls),
        cmocka_unit_test(a_mistyped_rule_ends_the_program),
        cmocka_unit_test(an_older_driver_lacks_newer_calls),
        cmocka_unit_test(visible_devices_are_chosen_and_ordered),
        cmocka_unit_test(a_copy_is_no_faster_than_the_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
