#include "object.h"

#include <search.h>

static void *objects;

static int compare(const void *a, const void *b)
{
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

void object_add(struct object *object, enum object_kind kind)
{
    object->kind = kind;
    must(tsearch(object, &objects, compare));
}

void object_remove(struct object *object)
{
    tdelete(object, &objects, compare);
}

void *object_find(const void *handle, enum object_kind kind)
{
    struct object **found = tfind(handle, &objects, compare);
    return found && (*found)->kind == kind ? *found : NULL;
}
