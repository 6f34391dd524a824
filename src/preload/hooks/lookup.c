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

static bool is_ours_to_answer(const char *name)
{
    enum entry entry = entry_find(name);
    if (entry < ENTRY_COUNT)
        return entry_rows[entry].kind != ENTRY_PASSES;
    return entry_ready(false) && entry_newer(name);
}

loader_lookup *lookup_choose(const char *name)
{
    bool like_the_drivers =
        name && name[0] == 'c' && name[1] == 'u' && name[2] >= 'A' && name[2] <= 'Z';
    return like_the_drivers && is_ours_to_answer(name) ? look_up_driver_name : loader_next_dlsym();
}
