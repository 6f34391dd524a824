#include "preload/hooks/lookup.h"

#include "preload/hooks/wrappers.h"

#include <dlfcn.h>

/* The real look-up comes last on each path, so that dlerror speaks of it. */
static void *look_up_driver_name(void *handle, const char *name)
{
    enum entry entry = entry_find(name);
    bool loaded = entry_ready(false);
    void *real = !loaded ? NULL : entry < ENTRY_COUNT ? entry_address(entry) : entry_newer(name);
    void *wrapper = entry < ENTRY_COUNT ? wrapper_of(entry) : wrapper_spare(real);

    void *found = loader_dlsym()(handle, name);
    if (!real) /* our export must not promise what no driver has */
        return found == wrapper ? loader_dlsym()(RTLD_NEXT, name) : found;
    if (!found && (handle == RTLD_NEXT || handle == RTLD_DEFAULT)) {
        dlerror(); /* the driver may be in the caller's scope, though not in ours */
        return wrapper;
    }
    return found == real ? wrapper : found;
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

static bool is_ours_to_answer(void *handle, const char *name, const void *caller)
{
    enum entry entry = entry_find(name);
    bool wrapped = entry < ENTRY_COUNT ? entry_rows[entry].kind != ENTRY_PASSES
                                       : entry_ready(false) && entry_newer(name);
    return wrapped && !(handle == RTLD_NEXT && defines(caller, name));
}

loader_lookup *lookup_choose(void *handle, const char *name, const void *caller)
{
    bool like_the_drivers =
        name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
    return like_the_drivers && is_ours_to_answer(handle, name, caller) ? look_up_driver_name
                                                                       : loader_next_dlsym();
}
