/* cuGetProcAddress: the driver picks the variant, and its answer is exchanged for our wrapper. */
#include "common/log.h"
#include "preload/hooks/hooks.h"
#include "preload/hooks/wrappers.h"

#include <string.h>

/* If two exports are one function, the row that does more counts. */
static enum entry entry_at(const void *address)
{
    enum entry found = ENTRY_COUNT;
    for (enum entry entry = 0; entry < ENTRY_COUNT; entry++)
        if (entry_address(entry) == address &&
            (found == ENTRY_COUNT || entry_rows[entry].kind > entry_rows[found].kind))
            found = entry;
    return found;
}

/* The row that the request stands for, for a driver whose answers are not its exports. */
static enum entry entry_by_name(const char *name, int version, cuuint64_t flags)
{
    bool per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    size_t length = strlen(name);
    enum entry best = entry_find(name);
    for (enum entry entry = 0; best < ENTRY_COUNT && entry < ENTRY_COUNT; entry++) {
        const struct entry_row *row = &entry_rows[entry];
        /* Later variants, and then the per-thread one, come later in the table. */
        if (row->kind == ENTRY_IS_HANDLED && strncmp(row->name, name, length) == 0 &&
            row->name[length] == '_' && row->since <= version &&
            (per_thread || !strstr(row->name, "_pt")))
            best = entry;
    }
    return best;
}

static CUresult wrap(CUresult result, const char *name, void **function, int version,
                     cuuint64_t flags)
{
    if (result != CUDA_SUCCESS || !function || !*function)
        return result;
    enum entry entry = entry_at(*function);
    bool exported = entry < ENTRY_COUNT;
    if (!exported && version <= ENTRY_TABLE_VERSION)
        entry = entry_by_name(name, version, flags);
    if (entry < ENTRY_COUNT && entry_rows[entry].kind == ENTRY_PASSES)
        return CUDA_SUCCESS;

    bool by_row = exported || (entry < ENTRY_COUNT && entry_rows[entry].kind == ENTRY_IS_HANDLED);
    bool wakes = entry < ENTRY_COUNT && entry_rows[entry].kind == ENTRY_WAKES;
    *function = by_row ? wrapper_of(entry) : wrapper_spare(*function, !wakes);
    if (*function)
        return CUDA_SUCCESS;
    log_warn("%s is one unknown entry point too many: upgrade cotenant", name);
    return CUDA_ERROR_NOT_FOUND;
}

CUresult hook_cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags)
{
    return wrap(DRIVER(cuGetProcAddress)(name, function, version, flags), name, function, version,
                flags);
}

CUresult hook_cuGetProcAddress_v2(const char *name, void **function, int version, cuuint64_t flags,
                                  CUdriverProcAddressQueryResult *status)
{
    return wrap(DRIVER(cuGetProcAddress_v2)(name, function, version, flags, status), name, function,
                version, flags);
}
