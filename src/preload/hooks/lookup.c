#include "preload/hooks/lookup.h"

#include "preload/hooks/wrappers.h"
#include "preload/nvml/calls.h"

#include <dlfcn.h>
#include <string.h>

/* The real look-up comes last on each path, so that dlerror speaks of it. */
static void *look_up(void *handle, const char *name, void *real, void *wrapper)
{
    void *found = loader_dlsym()(handle, name);
    if (!real) /* our export must not promise what no driver has */
        return found == wrapper ? loader_dlsym()(RTLD_NEXT, name) : found;
    if (!found && (handle == RTLD_NEXT || handle == RTLD_DEFAULT)) {
        dlerror(); /* the driver may be in the caller's scope, though not in ours */
        return wrapper;
    }
    return found == real ? wrapper : found;
}

static void *look_up_driver_name(void *handle, const char *name)
{
    enum entry entry = entry_find(name);
    bool loaded = entry_ready(false);
    void *real = !loaded ? NULL : entry < ENTRY_COUNT ? entry_address(entry) : entry_newer(name);
    void *wrapper = entry < ENTRY_COUNT ? wrapper_of(entry) : wrapper_spare(real, true);
    return look_up(handle, name, real, wrapper);
}

static void *look_up_nvml_name(void *handle, const char *name)
{
    void *real = nvml_address(name), *wrapper = nvml_wrapper(name);
    if (wrapper)
        return look_up(handle, name, real, wrapper);
    /* NVML blocks in a parked process too. All of its calls but one answer with a status. */
    if (real && strcmp(name, "nvmlErrorString") != 0)
        wrapper = wrapper_spare(real, false);
    return look_up(handle, name, real, wrapper ? wrapper : real);
}

/* Another interposer, which asks for the function behind its own. Only the loader can tell it. */
static bool defines(const void *caller, const char *name)
{
    Dl_info own, definer;
    void *library = dladdr(caller, &own) ? dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD) : NULL;
    void *found = library ? loader_dlsym()(library, name) : NULL;
    bool is_own = found && dladdr(found, &definer) && definer.dli_fbase == own.dli_fbase;
    if (library)
        dlclose(library);
    return is_own;
}

static bool is_wrapped(const char *name)
{
    enum entry entry = entry_find(name);
    return entry < ENTRY_COUNT ? entry_rows[entry].kind != ENTRY_PASSES
                               : entry_ready(false) && entry_newer(name);
}

/* Calls nothing for other names: a sanitizer asks for those before even strcmp works. */
static loader_lookup *our_lookup(const char *name)
{
    if (name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z')
        return is_wrapped(name) ? look_up_driver_name : NULL;
    if (name[0] == 'n' && name[1] == 'v' && name[2] == 'm' && name[3] == 'l')
        return nvml_wrapper(name) || nvml_address(name) ? look_up_nvml_name : NULL;
    return NULL;
}

loader_lookup *lookup_choose(void *handle, const char *name, const void *caller)
{
    loader_lookup *ours = name ? our_lookup(name) : NULL;
    return ours && !(handle == RTLD_NEXT && defines(caller, name)) ? ours : loader_next_dlsym();
}
