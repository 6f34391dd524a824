#include "preload/placement/by_default.h"

#include "common/clock.h"
#include "common/path.h"
#include "common/process.h"
#include "common/text.h"
#include "preload/inquiry.h"
#include "preload/options.h"
#include "preload/placement/environment.h"
#include "preload/thread.h"

#include <errno.h>
#include <inttypes.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Above the daemon's wait for a user's groups. */
#define PATIENCE (1500 * MILLISECOND)
#define MOST_ANCESTORS 32

static bool runs_our_program(pid_t pid)
{
    char path[32];
    struct stat own, other;
    (void)snprintf(path, sizeof(path), "/proc/%d/exe", pid);
    return path_examine(PATH_OWN("/exe"), 0, &own) && path_examine(path, 0, &other) &&
           own.st_dev == other.st_dev && own.st_ino == other.st_ino;
}

/*
 * Without an id, the job is the ranks of one launch, or else a program and the workers that run the
 * same program. They may share memory, while two commands of one shell should spread.
 */
static void name_job(char name[WIRE_NAME_SIZE])
{
    settings_read_job_id(name);
    if (!name[0])
        options_read_launch(name);
    if (name[0])
        return;
    pid_t pid = getpid();
    struct process_status status = {0};
    for (int i = 0;
         process_read(pid, &status) && i < MOST_ANCESTORS && runs_our_program(status.parent); i++)
        pid = status.parent;
    (void)snprintf(name, WIRE_NAME_SIZE, "process %d %" PRIu64, pid, status.start);
}

struct finding {
    uint32_t count; /* zero: the job is left as it is */
    char name[WIRE_NAME_SIZE];
};

static void ask(struct finding *finding)
{
    const char *count = secure_getenv("COTENANT_GPUS");
    if ((count && *count) || environment_job()->wanted || secure_getenv(ENVIRONMENT_VISIBLE))
        return;
    THREAD_UNCANCELLABLE;
    int saved = errno;
    struct wire_job_memory answer;
    if (inquiry_query(&(struct wire_query){0}, &answer, clock_now() + PATIENCE))
        finding->count = (uint32_t)min_u64(answer.default_gpus, MAX_GPUS);
    if (finding->count)
        name_job(finding->name);
    errno = saved;
}

static atomic_bool settled;
static __thread const struct finding *own_finding __attribute__((tls_model("initial-exec")));

static void settle(void)
{
    if (own_finding->count)
        environment_adopt(own_finding->count, own_finding->name);
    settled = true;
}

/*
 * Each thread asks for itself, and the first answer counts. One that waited for another's might
 * hold the loader's lock, which a hook of libc can need.
 */
void by_default_for_cuda(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (settled)
        return;
    struct finding finding = {0};
    ask(&finding);
    own_finding = &finding;
    pthread_once(&once, settle);
    own_finding = NULL;
}

static int is_runtime(struct dl_phdr_info *image, size_t size, void *unused)
{
    (void)size, (void)unused;
    return text_has_prefix(basename(image->dlpi_name), "libcudart");
}

/* PyTorch counts its GPUs through NVML before it starts CUDA, and both counts must agree. */
void by_default_for_nvml(void)
{
    if (!settled && (secure_getenv("COTENANT_JOB_ID") || dl_iterate_phdr(is_runtime, NULL)))
        by_default_for_cuda();
}
