/* A program that asks either version of cuGetProcAddress is managed, also through itself. */
#include "support/reach.h"

static CUresult (*resolve_v1)(const char *, void **, int, cuuint64_t);
static __typeof__(cuGetProcAddress_v2) *resolve_v2;

static cuuint64_t flags(bool per_thread)
{
    return per_thread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                      : CU_GET_PROC_ADDRESS_LEGACY_STREAM;
}

static void *by_v1(const char *name, const char *symbol, bool per_thread)
{
    (void)symbol;
    void *address = NULL;
    OK(resolve_v1(name, &address, REACH_VERSION, flags(per_thread)));
    return address;
}

static void *by_v2(const char *name, const char *symbol, bool per_thread)
{
    (void)symbol;
    void *address = NULL;
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    OK(resolve_v2(name, &address, REACH_VERSION, flags(per_thread), &found));
    EQUAL(found, CU_GET_PROC_ADDRESS_SUCCESS);
    return address;
}

static void check_refusals(void)
{
    check_case("refusals");
    void *address = &address;
    CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SUCCESS;
    OK(resolve_v2("cuNoSuchCall", &address, REACH_VERSION, 0, &found));
    CHECK(!address);
    EQUAL(found, CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND);
    OK(resolve_v2("cuMemAllocAsync", &address, 10000, 0, &found));
    CHECK(!address);
    EQUAL(found, CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT);
    EXPECT(CUDA_ERROR_NOT_FOUND, resolve_v1("cuNoSuchCall", &address, REACH_VERSION, 0));
}

int main(void)
{
    /* Before cuInit, as the CUDA runtime does it. */
    resolve_v2 = reach_dlsym("cuGetProcAddress_v2");
    REQUIRE(resolve_v2);
    resolve_v2 = by_v2("cuGetProcAddress", NULL, false);
    REQUIRE(resolve_v2);
    void *first_version = NULL;
    MUST(resolve_v2("cuGetProcAddress", &first_version, 11030, 0, NULL));
    reach_exercise("v2 through itself", by_v2);

    resolve_v2 = reach_dlsym("cuGetProcAddress_v2");
    reach_exercise("v2", by_v2);

    resolve_v1 = reach_dlsym("cuGetProcAddress");
    REQUIRE(resolve_v1);
    CHECK(first_version == resolve_v1);
    reach_exercise("v1", by_v1);

    check_refusals();
    check_finish();
}
