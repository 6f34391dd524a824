/* Looks into a library past libcotenant.so, or any other that is preloaded and wraps dlsym. */
#pragma once

#include <dlfcn.h>
#include <stddef.h>

/* In every glibc, libdl or its dependency holds the real dlsym. */
static inline void *symbol_find(void *library, const char *name)
{
    void *loader = dlopen("libdl.so.2", RTLD_LAZY | RTLD_LOCAL);
    __typeof__(dlsym) *look_up = loader ? dlsym(loader, "dlsym") : NULL;
    return (look_up ? look_up : dlsym)(library, name);
}
