#include "preload/memory/idle.h"

#include "preload/memory/slots.h"

/* How far into a class a search looks, from either end. */
#define TRIES 16

struct idle {
    struct allocation *allocation;
    unsigned long long stream;
    struct context *context;
    CUevent fence; /* NULL once it is known to have passed */
    TAILQ_ENTRY(idle) link;
};

void idle_init(struct idle_list *list)
{
    for (size_t i = 0; i < IDLE_CLASSES; i++)
        TAILQ_INIT(&list->classes[i]);
}

static size_t class_of(uint64_t capacity)
{
    uint64_t slots = capacity / SLOT_BYTES;
    int power = 63 - __builtin_clzll(slots | 4);
    return min_u64((uint64_t)(power - 2) * 4 + (slots >> (power - 2)), IDLE_CLASSES - 1);
}

/* Unlike its handle, a stream's id is never reused, and tells the per-thread streams apart. */
static bool identify(CUstream stream, unsigned long long *id)
{
    return DRIVER(cuStreamGetId)(stream, id) == CUDA_SUCCESS;
}

static void drop_fence(struct idle *idle)
{
    if (idle->fence)
        context_return_event(idle->context, idle->fence);
    idle->fence = NULL;
}

CUresult idle_add(struct idle_list *list, struct allocation *allocation, struct context *context,
                  CUstream stream)
{
    struct idle *idle = malloc(sizeof(*idle));
    if (!idle)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *idle = (struct idle){.allocation = allocation, .context = context};
    CUresult result = identify(stream, &idle->stream) ? context_lend_event(context, &idle->fence)
                                                      : CUDA_ERROR_INVALID_HANDLE;
    if (result || (result = DRIVER(cuEventRecord)(idle->fence, stream))) {
        drop_fence(idle);
        free(idle);
        return result;
    }
    allocation_hide(allocation);
    TAILQ_INSERT_HEAD(&list->classes[class_of(allocation->capacity)], idle, link);
    list->count++;
    return CUDA_SUCCESS;
}

static bool has_passed(struct idle *idle)
{
    if (idle->fence && DRIVER(cuEventQuery)(idle->fence) == CUDA_SUCCESS)
        drop_fence(idle);
    return !idle->fence;
}

static struct allocation *take(struct idle_list *list, struct idle *idle)
{
    struct allocation *allocation = idle->allocation;
    TAILQ_REMOVE(&list->classes[class_of(allocation->capacity)], idle, link);
    list->count--;
    drop_fence(idle);
    free(idle);
    return allocation;
}

/* The latest are likeliest to be this stream's, and the earliest to have passed. */
static struct idle *search(struct idle_class *bin, uint64_t size, unsigned long long stream)
{
    struct idle *idle = TAILQ_FIRST(bin);
    for (int tries = 0; idle && tries < TRIES; tries++, idle = TAILQ_NEXT(idle, link))
        if (idle->allocation->capacity >= size && (!idle->fence || idle->stream == stream))
            return idle;
    idle = TAILQ_LAST(bin, idle_class);
    for (int tries = 0; idle && tries < TRIES; tries++, idle = TAILQ_PREV(idle, idle_class, link))
        if (idle->allocation->capacity >= size && has_passed(idle))
            return idle;
    return NULL;
}

struct allocation *idle_take(struct idle_list *list, uint64_t size, CUstream stream)
{
    unsigned long long id;
    if (list->count == 0 || !identify(stream, &id))
        return NULL;
    size_t first = class_of(allocation_capacity_for(size));
    for (size_t i = first; i <= first + 1 && i < IDLE_CLASSES; i++) {
        struct idle *idle = search(&list->classes[i], size, id);
        if (idle)
            return take(list, idle);
    }
    return NULL;
}

void idle_release(struct idle_list *list, const uint64_t *held, uint64_t keep)
{
    for (size_t i = IDLE_CLASSES; i-- > 0 && list->count > 0;) {
        int pending = 0;
        for (struct idle *idle = TAILQ_LAST(&list->classes[i], idle_class), *later;
             idle && *held > keep && pending < TRIES; idle = later) {
            later = TAILQ_PREV(idle, idle_class, link);
            if (*held - idle->allocation->capacity >= keep && has_passed(idle))
                allocation_destroy(take(list, idle));
            else
                pending++;
        }
    }
}

void idle_free_all(struct idle_list *list)
{
    for (size_t i = 0; i < IDLE_CLASSES; i++)
        for (struct idle *idle = TAILQ_FIRST(&list->classes[i]), *next; idle; idle = next) {
            next = TAILQ_NEXT(idle, link);
            allocation_free(take(list, idle));
        }
}

void idle_forget_context(struct idle_list *list, const struct context *context)
{
    for (size_t i = 0; i < IDLE_CLASSES; i++)
        for (struct idle *idle = TAILQ_FIRST(&list->classes[i]), *next; idle; idle = next) {
            next = TAILQ_NEXT(idle, link);
            if (idle->context == context)
                idle->fence = NULL;
            if (idle->allocation->heap == &context->heap)
                take(list, idle);
        }
}
