#include "daemon/daemon.h"

#include "common/log.h"
#include "daemon/client.h"
#include "daemon/control.h"
#include "daemon/limit.h"
#include "daemon/metrics.h"
#include "daemon/profile.h"
#include "daemon/sample.h"
#include "daemon/tenant.h"
#include "daemon/watch.h"
#include "gpus/gpus.h"
#include "policy/balance.h"
#include "policy/place.h"

#include <signal.h>
#include <stdlib.h>

#define UNUSED_TIME (600 * SECOND)
/* Samples bring in reports, which may call for more. Other clients get their turn in between. */
#define SAMPLES_IN_A_ROW 3

struct event_base *daemon_events;
struct policy *daemon_policy;

static struct event *settle_event, *unused_timer;
static bool exit_when_unused;
static bool settling, settle_again;

void daemon_set_timer(struct event *timer, uint64_t time)
{
    if (time == NEVER) {
        event_del(timer);
        return;
    }
    struct timespec span = clock_timespec(round_up(less_u64(time, clock_now()), MICROSECOND));
    event_base_update_cache_time(daemon_events);
    event_add(timer, &(struct timeval){span.tv_sec, span.tv_nsec / (long)MICROSECOND});
}

void daemon_settle_soon(void)
{
    /* An event that activated itself would keep the loop from ever polling again. */
    if (settling)
        settle_again = true;
    else
        event_active(settle_event, EV_TIMEOUT, 0);
}

void daemon_stay(void)
{
    exit_when_unused = false;
}

static uint32_t failed_gpus(void)
{
    uint32_t gpus = 0;
    for (EACH_GPU(gpu, sample_all()))
        gpus |= sample_memory(gpu) ? 0 : 1U << gpu;
    return gpus;
}

/* Returns when to decide next. */
static uint64_t decide(void)
{
    for (unsigned samples = 0;; samples++) {
        client_reap();
        settle_again = false;
        policy_set_failed(daemon_policy, failed_gpus());
        struct policy_next next = policy_decide(daemon_policy, clock_now());
        /* Grants go out before anything slow is done. */
        client_flush();
        uint32_t gpus = next.sample | limit_figures_wanted() | control_sample_wanted();
        gpus |= samples ? 0 : profile_sample_wanted();
        if (!gpus)
            return next.wake;
        if (samples == SAMPLES_IN_A_ROW)
            return 0;
        sample_take(gpus);
        limit_send_figures();
        control_note_sample();
        profile_note_sample();
    }
}

static void settle(evutil_socket_t fd, short what, void *unused)
{
    (void)fd, (void)what, (void)unused;
    settling = true;
    uint64_t wake = decide();
    wake = min_u64(wake, control_answer());
    wake = min_u64(wake, profile_send());
    client_flush();
    settling = false;
    daemon_set_timer(settle_event, settle_again ? 0 : wake);

    if (!exit_when_unused || client_count())
        event_del(unused_timer);
    else if (!evtimer_pending(unused_timer, NULL))
        daemon_set_timer(unused_timer, clock_now() + UNUSED_TIME);
}

static void stop(evutil_socket_t fd, short what, void *reason)
{
    (void)fd, (void)what;
    log_info("exiting: %s", (const char *)reason);
    event_base_loopbreak(daemon_events);
}

static struct event_base *create_events(void)
{
    struct event_config *config = event_config_new();
    if (!config)
        return NULL;
    /* libevent's usual clock is coarser than the policy's shortest timers. */
    event_config_set_flag(config, EVENT_BASE_FLAG_PRECISE_TIMER | EVENT_BASE_FLAG_IGNORE_ENV);
    struct event_base *events = event_base_new_with_config(config);
    event_config_free(config);
    return events;
}

bool daemon_run(const struct daemon_options *options, int tenant_fd, int control_fd)
{
    static struct event *signals[3];
    static const int endings[COUNT_OF(signals)] = {SIGTERM, SIGINT, SIGHUP};
    exit_when_unused = options->exit_when_unused;
    daemon_events = create_events();
    daemon_policy = policy_create(&tenant_outlet, &options->policy, gpus_count(), clock_now());
    if (!daemon_events || !daemon_policy)
        return false;
    policy_set_rebalancing(daemon_policy, options->rebalance);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction inherited;
        /* As under nohup. */
        if (endings[i] == SIGHUP && sigaction(SIGHUP, NULL, &inherited) == 0 &&
            inherited.sa_handler == SIG_IGN)
            continue;
        signals[i] = evsignal_new(daemon_events, endings[i], stop, "told to by a signal");
        if (!signals[i] || event_add(signals[i], NULL) != 0)
            return false;
    }
    settle_event = evtimer_new(daemon_events, settle, NULL);
    unused_timer = evtimer_new(daemon_events, stop, "nobody has used it for 10 minutes");
    if (!settle_event || !unused_timer || !client_listen(tenant_fd, &tenant_protocol) ||
        !client_listen(control_fd, &control_protocol) || !watch_start())
        return false;

    const char *refusal = metrics_listen(options->metrics_listen);
    if (refusal) {
        log_error("--metrics-listen: %s", refusal);
        exit(EXIT_FAILURE);
    }

    sample_take(sample_all());
    if (options->policy.restarted)
        control_note_restart();
    daemon_settle_soon();
    return event_base_dispatch(daemon_events) == 0;
}
