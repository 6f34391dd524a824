/* Entry points and errors by name. */
#include "entry.h"
#include "exports.h"

static bool is_better(const struct export *row, const struct export *best)
{
    return !best || row->since > best->since || (row->since == best->since && row->per_thread);
}

static CUresult resolve(const char *name, void **function, int version, cuuint64_t flags,
                        CUdriverProcAddressQueryResult *status)
{
    REQUIRE(name && function && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
    bool per_thread = flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    int driver = entry_driver_version();
    REQUIRE(version <= driver);
    const struct export *best = NULL;
    CUdriverProcAddressQueryResult missing = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    for (const struct export *row = exports; row->symbol; row++) {
        if (strcmp(row->base, name) != 0 || row->since > driver || (row->per_thread && !per_thread))
            continue;
        missing = CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
        if (row->since <= version && is_better(row, best))
            best = row;
    }
    *function = best ? (void *)best->function : NULL;
    GIVE_IF_WANTED(status, best ? CU_GET_PROC_ADDRESS_SUCCESS : missing);
    return CUDA_SUCCESS;
}

DEFINE(cuGetProcAddress_v2, ENTRY_EARLY,
       (const char *name, void **function, int version, cuuint64_t flags,
        CUdriverProcAddressQueryResult *status),
       resolve(name, function, version, flags, status))

API cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    ENTER(ENTRY_EARLY);
    TRY(resolve(name, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* The first match counts: the driver's own words where they are well known, then all the rest. */
static const struct result {
    CUresult code;
    const char *name, *text;
} results[] = {
#define RESULT(name, text) {name, #name, text},
    // clang-format off
    RESULT(CUDA_SUCCESS, "no error")
    RESULT(CUDA_ERROR_INVALID_VALUE, "invalid argument")
    RESULT(CUDA_ERROR_NOT_INITIALIZED, "initialization error")
    RESULT(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected")
    RESULT(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal")
    RESULT(CUDA_ERROR_INVALID_CONTEXT, "invalid device context")
    RESULT(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle")
    RESULT(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered")
    RESULT(CUDA_ERROR_NOT_SUPPORTED, "operation not supported")
#include "results.inc"
    // clang-format on
};

static CUresult describe(CUresult code, const char **words, bool name)
{
    REQUIRE(words);
    *words = NULL;
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (results[i].code == code)
            return GIVE(words, name ? results[i].name : results[i].text);
    return CUDA_ERROR_INVALID_VALUE;
}

DEFINE(cuGetErrorName, ENTRY_EARLY | ENTRY_ANSWERS, (CUresult code, const char **name),
       describe(code, name, true))
DEFINE(cuGetErrorString, ENTRY_EARLY | ENTRY_ANSWERS, (CUresult code, const char **text),
       describe(code, text, false))
