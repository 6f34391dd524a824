/* Children leave their parent's memory alone, and a new image starts with none. */
#include "support/gpu.h"
#include "support/self.h"

#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

static char *again[] = {"/proc/self/exe", "again", NULL};

static void fork_and_exit(void)
{
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
        _exit(0); /* the sanitizers' own exit handlers do not bear a fork among threads */
#else
        exit(0);
#endif
    }
    EQUAL(self_reap(child), 0);
}

static void fork_and_exec(void)
{
    pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
        execv(again[0], again);
        _exit(127);
    }
    EQUAL(self_reap(child), 0);
}

static void spawn(void)
{
    pid_t child;
    REQUIRE(posix_spawn(&child, again[0], NULL, NULL, again, environ) == 0);
    EQUAL(self_reap(child), 0);
}

int main(int argc, char **argv)
{
    (void)argv;
    MUST(gpu_open(0));
    CUdeviceptr buffer = gpu_alloc(gpu.large);
    gpu_fill(buffer, gpu.large, 1);
    SELF_EXPECT(allocated, gpu.large);
    if (argc > 1) {
        self_evict();
        CHECK(gpu_holds(buffer, gpu.large, 1));
        check_finish();
    }

    void (*ways[])(void) = {fork_and_exit, fork_and_exit, fork_and_exec, spawn};
    for (size_t i = 0; i < COUNT_OF(ways); i++) {
        check_case("way %zu", i);
        if (i > 0)
            self_evict();
        ways[i]();
        SELF_EXPECT(allocated, gpu.large);
        CHECK(gpu_holds(buffer, gpu.large, 1));
    }

    self_evict();
    if (check_failed())
        check_finish();
    execv(again[0], again);
    check_fail(CHECK_PLACE, "execv");
}
