/* Must not see cuda.h, which gives these names their true types. */
#include "preload/hooks/wrappers.h"

#include "preload/hooks/forward.h"

#define WRAPPER(name, entry, forward)                      \
    __attribute__((visibility("default"))) int name(WORDS) \
    {                                                      \
        return forward(entry, (const long[]){PASS_WORDS}); \
    }

#define PASS(name)
#define GATED(name) WRAPPER(name, ENTRY_##name, forward_gated)
#define HANDLED(name, since) WRAPPER(name, ENTRY_##name, forward_handled)
#include "preload/entry_points.def"
#undef GATED
#undef HANDLED

static void *const wrappers[ENTRY_COUNT] = {
#define GATED(name) [ENTRY_##name] = (name),
#define HANDLED(name, since) [ENTRY_##name] = (name),
#include "preload/entry_points.def"
};

void *wrapper_of(enum entry entry)
{
    return wrappers[entry];
}

/* Numbered in octal: enough for a driver whose resolver gives no exported address at all. */
#define EACH_8(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_64(X, n) \
    EACH_8(X, n##0)   \
    EACH_8(X, n##1)   \
    EACH_8(X, n##2) EACH_8(X, n##3) EACH_8(X, n##4) EACH_8(X, n##5) EACH_8(X, n##6) EACH_8(X, n##7)
#define EACH_SPARE(X) \
    EACH_64(X, 00)    \
    EACH_64(X, 01)    \
    EACH_64(X, 02) EACH_64(X, 03) EACH_64(X, 04) EACH_64(X, 05) EACH_64(X, 06) EACH_64(X, 07)
#define SPARE_COUNT 01000

static void *_Atomic spare_targets[SPARE_COUNT];

#define SPARE(n)                                                           \
    static int spare_##n(WORDS, FLOATS)                                    \
    {                                                                      \
        return forward_spare(spare_targets[n], (const long[]){PASS_WORDS}, \
                             (const double[]){PASS_FLOATS});               \
    }
EACH_SPARE(SPARE)

#define SPARE_NAME(n) spare_##n,
static void *const spares[SPARE_COUNT] = {EACH_SPARE(SPARE_NAME)};

void *wrapper_spare(void *target)
{
    for (size_t i = 0; i < SPARE_COUNT; i++) {
        void *taken_by = NULL;
        if (atomic_compare_exchange_strong(&spare_targets[i], &taken_by, target) ||
            taken_by == target)
            return spares[i];
    }
    return NULL;
}
