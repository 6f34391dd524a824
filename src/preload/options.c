#include "preload/options.h"

#include "common/log.h"
#include "common/path.h"
#include "common/script.h"
#include "common/text.h"
#include "common/units.h"
#include "preload/own_claims.h"
#include "protocol/settings.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define NAMESPACE_FILE "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

struct options options;

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = secure_getenv(name);
    return value && *value ? value : otherwise;
}

#define SET(field, ...) (void)snprintf(field, sizeof(field), __VA_ARGS__)

void settings_read_job_id(char job_id[WIRE_NAME_SIZE])
{
    const char *id = variable("COTENANT_JOB_ID", NULL);
    const char *slurm = variable("SLURM_JOB_ID", NULL);
    if (id)
        (void)snprintf(job_id, WIRE_NAME_SIZE, "%s", id);
    else if (slurm)
        (void)snprintf(job_id, WIRE_NAME_SIZE, "slurm-%s", slurm);
}

/* A launcher's only rank is no gang: its children, such as notebooks, take turns as usual. */
static bool has_several(const char *count)
{
    return strcmp(variable(count, ""), "1") != 0;
}

/* MPICH names no job, but one process manager holds the other end of every rank's socket. */
static int process_manager(void)
{
    struct ucred peer = {.pid = getppid()};
    socklen_t size = sizeof(peer);
    int socket = 0;
    for (const char *digit = variable("PMI_FD", ""); isdigit(*digit) && socket < 1 << 20; digit++)
        socket = socket * 10 + *digit - '0';
    if (socket > 0)
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return peer.pid ? peer.pid : getppid();
}

/* The ranks of one launch wait for one another, so they are a gang without being told. */
void options_read_launch(char gang[WIRE_NAME_SIZE])
{
    const char *port = variable("MASTER_PORT", NULL);
    const char *run = variable("TORCHELASTIC_RUN_ID", NULL);
    const char *mpi = variable("PMIX_NAMESPACE", variable("OMPI_MCA_ess_base_jobid", NULL));
    const char *step = variable("SLURM_STEP_ID", NULL);
    const char *tasks =
        variable("SLURM_STEP_NUM_TASKS", NULL) ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS";
    if ((run || (port && variable("WORLD_SIZE", NULL))) && has_several("WORLD_SIZE"))
        (void)snprintf(gang, WIRE_NAME_SIZE, "torch %s %s %s", port ? port : "", run ? run : "",
                       variable("MASTER_ADDR", ""));
    else if (step && has_several(tasks))
        (void)snprintf(gang, WIRE_NAME_SIZE, "slurm %s.%s", variable("SLURM_JOB_ID", ""), step);
    else if (mpi && has_several("OMPI_COMM_WORLD_SIZE") &&
             (!step || variable("OMPI_COMM_WORLD_SIZE", NULL)))
        (void)snprintf(gang, WIRE_NAME_SIZE, "mpi %s", mpi);
    else if (variable("PMI_SIZE", NULL) && has_several("PMI_SIZE"))
        (void)snprintf(gang, WIRE_NAME_SIZE, "pmi %d", process_manager());
}

/* `name` is all zeros, and stays so if there is no such file. */
static void read_namespace_file(char name[WIRE_NAME_SIZE])
{
    int fd = open(NAMESPACE_FILE, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return;
    if (read(fd, name, WIRE_NAME_SIZE - 1) > 0)
        name[strcspn(name, " \r\n")] = '\0';
    close(fd);
}

/* Shells and Docker set HOSTNAME too, so it names a pod only beside a sign of Kubernetes. */
static void read_pod(struct wire_hello *hello)
{
    const char *named = variable("COTENANT_POD_NAMESPACE", NULL);
    read_namespace_file(hello->pod_namespace);
    bool in_pod = hello->pod_namespace[0] || variable("KUBERNETES_SERVICE_HOST", NULL);
    SET(hello->pod, "%s", variable("COTENANT_POD", in_pod ? variable("HOSTNAME", "") : ""));
    if (named)
        SET(hello->pod_namespace, "%s", named);
}

static const char *parse_size(const char *text, uint64_t *bytes)
{
    return units_parse_size(text, 0, bytes);
}

static const char *parse_priority(const char *text, struct wire_settings *settings)
{
    const char *refusal = settings_parse_priority(text, &settings->priority);
    settings->has_priority = !refusal;
    return refusal;
}

static const char *parse_queue(const char *text, uint64_t *queue)
{
    bool on;
    const char *refusal = text_parse_switch(text, &on);
    *queue = on;
    return refusal;
}

#define READ(name, setting, parse)                                                             \
    do {                                                                                       \
        __auto_type value = (setting);                                                         \
        const char *text = variable(name, NULL), *refusal = text ? parse(text, &value) : NULL; \
        if (refusal)                                                                           \
            log_warn("ignoring %s=%s: %s", name, text, refusal);                               \
        else                                                                                   \
            (setting) = value;                                                                 \
    } while (0)

static void read_memory(struct wire_limit *memory)
{
    if (own_claims()->count)
        *memory = own_claims()->most.memory;
    READ("COTENANT_MEMORY", *memory, settings_parse_memory);
}

void options_read(void)
{
    settings_read_job_id(options.hello.job_id);
    SET(options.hello.job_name, "%s", variable("COTENANT_NAME", program_invocation_short_name));
    if (!variable("COTENANT_NAME", NULL) && script_is_runner(options.hello.job_name))
        script_name_of(PATH_OWN(""), options.hello.job_name, WIRE_NAME_SIZE);
    SET(options.hello.gang, "%s", variable("COTENANT_GANG", ""));
    if (!options.hello.gang[0])
        options_read_launch(options.hello.gang);
    read_pod(&options.hello);
    SET(options.swap_dir, "%s", variable("COTENANT_SWAP_DIR", "/var/tmp"));

    options.host_memory = UINT64_MAX;
    READ("COTENANT_HOST_MEMORY", options.host_memory, parse_size);
    options.compresses = true;
    READ("COTENANT_COMPRESSION", options.compresses, text_parse_switch);
    READ("COTENANT_PRIORITY", options.hello.job_settings, parse_priority);
    READ("COTENANT_SHARE", options.hello.job_settings.share, settings_parse_share);
    READ("COTENANT_PARK_AFTER", options.hello.job_settings.park_after, settings_parse_park_after);
    read_memory(&options.hello.job_settings.memory);
    READ("COTENANT_QUEUE", options.hello.job_settings.queue, parse_queue);
    for (EACH_AMOUNT(amount)) {
        const char *text = variable(amount->variable, "none");
        const char *refusal = settings_read(&options.hello.job_settings, amount, text);
        if (refusal)
            log_warn("ignoring %s=%s: %s", amount->variable, text, refusal);
    }
    /* Like the limit, the cap holds while there is no daemon. */
    uint64_t *cap = &options.hello.job_settings.compute, most = own_claims()->most.compute;
    if (most < SETTINGS_WHOLE_CARD && (!*cap || *cap > most))
        *cap = most;
}

void options_read_oversubscription(uint64_t card)
{
    struct wire_limit *memory = &options.hello.job_settings.memory;
    options.oversubscribes =
        secure_getenv("NVSHARE_ENABLE_SINGLE_OVERSUB") && !settings_is_limit(*memory);
    if (options.oversubscribes)
        memory->bytes = card + (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
}

void options_take_welcome(const struct wire_welcome *welcome)
{
    if (!welcome->swap_dir[0] || variable("COTENANT_SWAP_DIR", NULL))
        return;
    /* A container need not have the daemon's folders. */
    if (access(welcome->swap_dir, W_OK | X_OK) == 0)
        SET(options.swap_dir, "%s", welcome->swap_dir);
    else
        log_info("swap files go to %s, since %s cannot be written: %m", options.swap_dir,
                 welcome->swap_dir);
}

bool options_read_query(struct wire_query *query)
{
    settings_read_job_id(query->job_id);
    READ("COTENANT_PRIORITY", query->job_settings, parse_priority);
    read_memory(&query->job_settings.memory);
    return variable("COTENANT_JOB_ID", NULL) || settings_is_limit(query->job_settings.memory);
}
