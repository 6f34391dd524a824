/* Linked with the simulated driver, and symbolically: no call from here meets a wrapper. */
#include "common/base.h"
#include "mock.h"

#ifdef __aarch64__
#define JUMP "b "
#else
#define JUMP "jmp "
#endif

#define WAKES(name) PASS(name)
#define GATED(name) PASS(name)
#define HANDLED(name, since) PASS(name)

/* Each export gets a second address. The labels keep these apart from the true declarations. */
#define PASS(name)                                                                  \
    void export_##name(void) __asm__(#name);                                        \
    __attribute__((visibility("hidden"))) void hidden_##name(void);                 \
    __asm__(".pushsection .text\n.balign 4\n.globl hidden_" #name "\nhidden_" #name \
            ": " JUMP #name "\n.popsection");
#include "preload/entry_points.def"
#undef PASS

static const struct {
    void *export, *hidden;
} addresses[] = {
#define PASS(name) {export_##name, hidden_##name},
#include "preload/entry_points.def"
};

int cuMemcpyHtoD_v2(uint64_t to, const void *from, size_t size);
int cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, int *found);

mock_newer_call cuNewerCall;
int cuNewerCall(uint64_t out, int64_t i0, double r0, int32_t i1, float r1, int64_t i2, double r2,
                int64_t i3, double r3, int64_t i4, double r4, int64_t i5, double r5, int64_t i6,
                double r6, int64_t i7, double r7, int64_t i8, double r8, int32_t i9, int64_t i10)
{
    struct mock_arguments seen = {{i0, i1, i2, i3, i4, i5, i6, i7, i8, i9, i10},
                                  {r0, r1, r2, r3, r4, r5, r6, r7, r8}};
    return cuMemcpyHtoD_v2(out, &seen, sizeof(seen));
}

int mock_resolve(const char *name, void **function, int version, uint64_t flags, int *found)
{
    if (version == MOCK_FUTURE) {
        *function = cuNewerCall;
        return 0;
    }
    int status = cuGetProcAddress_v2(name, function, version, flags, found);
    for (size_t i = 0; status == 0 && i < COUNT_OF(addresses); i++)
        if (*function == addresses[i].export)
            *function = addresses[i].hidden;
    return status;
}
