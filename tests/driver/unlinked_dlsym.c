/* A program that loads the driver and asks dlsym is managed. */
#include "support/reach.h"

#include <dlfcn.h>

static void *by_dlsym(const char *name, const char *symbol, bool per_thread)
{
    (void)name, (void)per_thread;
    return reach_dlsym(symbol);
}

int main(void)
{
    REQUIRE(!dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD));
    reach_exercise("dlsym", by_dlsym);
    CHECK(!reach_dlsym("cuNoSuchCall"));
    CHECK(dlerror());
    check_finish();
}
