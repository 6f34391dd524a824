/* The mock's libcuda.so.1. All its other exports are those of the library that it needs. */
#include "mock.h"

#include <stddef.h>

#define NOT_FOUND 500

int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found)
{
    return mock_resolve(name, function, version, flags, found);
}

int cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    int status = mock_resolve(name, function, version, flags, NULL);
    return status || *function ? status : NOT_FOUND;
}
