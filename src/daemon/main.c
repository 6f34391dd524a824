/* cotenantd: its arguments, its start and its end. */
#include "common/log.h"
#include "common/path.h"
#include "common/runtime.h"
#include "common/units.h"
#include "daemon/daemon.h"
#include "daemon/reserve.h"
#include "daemon/tenant.h"
#include "daemon/watch.h"
#include "gpus/gpus.h"

#include <argp.h>
#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define WRONG_USAGE 2

enum {
    OPTION_TURN = 256,
    OPTION_RESERVE,
    OPTION_HOST_MEMORY,
    OPTION_REBALANCE,
    OPTION_METRICS_LISTEN,
    OPTION_DETACHED
};

_Static_assert(POLICY_AUTOMATIC_TURN == 0, "tuning_parse_turn gives zero for auto");

static error_t parse_option(int key, char *text, struct argp_state *state)
{
    struct daemon_options *options = state->input;
    const char *error;
    switch (key) {
    case OPTION_TURN:
        error = tuning_parse_turn(text, &options->policy.turn);
        if (error)
            argp_error(state, "--turn: %s", error);
        return 0;
    case OPTION_RESERVE:
        error = tuning_parse_reserve(text, &options->reserve);
        if (error)
            argp_error(state, "--reserve: %s", error);
        return 0;
    case 'h':
        argp_state_help(state, state->out_stream, ARGP_HELP_STD_HELP);
        return 0;
    case OPTION_HOST_MEMORY:
        error = units_parse_size(
            text, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE),
            &options->policy.host_budget);
        if (error)
            argp_error(state, "--host-memory: %s", error);
        return 0;
    case OPTION_REBALANCE:
        options->rebalance = true;
        return 0;
    case OPTION_METRICS_LISTEN:
        options->metrics_listen = text;
        return 0;
    case OPTION_DETACHED:
        options->exit_when_unused = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static void parse_arguments(int argc, char **argv, struct daemon_options *options)
{
    static const struct argp_option table[] = {
        {"turn", OPTION_TURN, "auto|DURATION", 0,
         "How long a busy tenant keeps contested memory, from 1ms to 24h (default: auto)", 0},
        {"reserve", OPTION_RESERVE, "none|SIZE", 0,
         "What is kept free on each GPU for foreign programs, such as 1G or 10% (default: none)",
         0},
        {"host-memory", OPTION_HOST_MEMORY, "SIZE", 0,
         "The most RAM for all tenants' copies and spills (default: what the machine can spare)",
         0},
        {"rebalance", OPTION_REBALANCE, NULL, 0,
         "Move tenants that take turns on one GPU to another that has room (default: off)", 0},
        {"metrics-listen", OPTION_METRICS_LISTEN, "ADDRESS", 0,
         "Serve Prometheus metrics there, such as 127.0.0.1:9835 (default: off)", 0},
        {"detached", OPTION_DETACHED, NULL, 0,
         "Leave the terminal's session, and exit after 10 minutes without a client", 0},
        {.key = 'h', .flags = OPTION_HIDDEN},
        {0},
    };
    static const struct argp parser = {
        .options = table,
        .parser = parse_option,
        .doc = "Decides which CUDA programs hold GPU memory, and when.\v"
               "COTENANT_RUNTIME_DIR is the folder for its sockets. COTENANT_LOG is error, warn, "
               "info or debug.",
    };
    argp_program_version = "cotenantd " COTENANT_VERSION;
    argp_err_exit_status = WRONG_USAGE;
    argp_parse(&parser, argc, argv, 0, NULL, options);
}

/* Its starter's pipes and GPU descriptors must not live as long as the daemon does. */
static void close_inherited(void)
{
    DIR *open_files = opendir("/proc/self/fd");
    if (!open_files) {
        for (int fd = getdtablesize() - 1; fd > STDERR_FILENO; fd--)
            close(fd);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(open_files));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO && fd != dirfd(open_files))
            close(fd);
    }
    closedir(open_files);
}

static void detach(void)
{
    setsid();
    close_inherited();
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static void remove_sockets(const struct runtime *runtime)
{
    static const char *const names[] = {"tenant/tenant.sock", "control.sock"};
    char path[PATH_MAX];
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (path_join(path, runtime->dir, names[i]))
            unlink(path);
}

static int fail(const char *why)
{
    log_error("%s", why);
    return EXIT_FAILURE;
}

int main(int argc, char **argv)
{
    struct daemon_options options = {.policy.host_budget = UINT64_MAX};
    log_set_name("cotenantd");
    parse_arguments(argc, argv, &options);
    if (options.exit_when_unused)
        detach();
    signal(SIGPIPE, SIG_IGN);

    struct runtime runtime;
    if (!runtime_locate(&runtime, RUNTIME_CONTROL) || runtime_claim(&runtime) < 0)
        return fail(runtime.error);
    const char *error = gpus_open();
    if (error)
        return fail(error);
    if (!reserve_choose(options.reserve))
        return fail("--reserve: " TUNING_RESERVE_RANGE);
    /* Only now, since the folder and the driver may have been named by relative paths. */
    if (options.exit_when_unused && chdir("/") != 0)
        log_warn("cannot leave the working directory: %m");

    bool replaced;
    int control_fd = runtime_listen(&runtime, RUNTIME_CONTROL, &replaced);
    int tenant_fd =
        control_fd < 0 ? -1 : runtime_listen(&runtime, RUNTIME_TENANT, &options.policy.restarted);
    if (tenant_fd < 0)
        return fail(runtime.error);
    watch_remember(&runtime);

    log_info("serving %u GPU%s in %s", gpus_count(), gpus_count() == 1 ? "" : "s", runtime.dir);
    if (!daemon_run(&options, tenant_fd, control_fd))
        return fail("cannot run the event loop: out of memory or descriptors");
    if (!watch_is_intact())
        return fail("exiting: its files in the runtime folder were removed or replaced");
    /* A socket that is left tells the next daemon to wait for tenants. */
    if (TAILQ_EMPTY(&tenants))
        remove_sockets(&runtime);
    return EXIT_SUCCESS;
}
