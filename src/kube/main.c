/* cotenant-device-plugin: its start, its loop and its end. */
#include "common/log.h"
#include "common/units.h"
#include "kube/cdi.h"
#include "kube/endpoint.h"
#include "kube/health.h"
#include "kube/options.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>

#define TICK_MICROSECONDS 250000
#define TICKS_PER_CHECK 2

static struct node node;
static struct endpoint endpoints[RESOURCE_KINDS];
static unsigned endpoint_count;

/* Two plugins would take each other's sockets. The lock is held for life. */
static bool claim_folder(const char *dir)
{
    int fd = open(dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        log_error("another cotenant-device-plugin already serves %s", dir);
    else
        log_error("cannot use kubelet's folder %s: %m", dir);
    return false;
}

static bool offer(enum resource_kind kind)
{
    struct resource *resource = &endpoints[endpoint_count++].resource;
    if (!resource_init(resource, &node, kind)) {
        log_error("kubelet cannot be offered more than %d of %s; choose a larger --memory-unit",
                  RESOURCE_MOST_DEVICES, resource->name);
        return false;
    }
    if (!resource->device_count)
        log_warn("offering none of %s: no card has %s; choose a smaller --memory-unit",
                 resource->name, units_size(node.options.memory_unit).text);
    return true;
}

static void on_tick(int fd, short what, void *argument)
{
    (void)fd;
    (void)what;
    (void)argument;
    static unsigned ticks;
    bool changed = ticks++ % TICKS_PER_CHECK == 0 && health_check(&node);
    for (unsigned i = 0; i < endpoint_count; i++) {
        if (changed)
            grpc_server_refresh(&endpoints[i].server);
        endpoint_tend(&endpoints[i]);
    }
}

static void on_signal(int number, short what, void *base)
{
    (void)number;
    (void)what;
    event_base_loopbreak(base);
}

static bool run(struct event_base *base)
{
    for (unsigned i = 0; i < endpoint_count; i++)
        if (!endpoint_open(&endpoints[i], base))
            return false;
    on_tick(-1, 0, NULL);
    return event_base_dispatch(base) == 0;
}

static bool serve(struct event_base *base)
{
    struct event *events[] = {
        event_new(base, -1, EV_PERSIST, on_tick, NULL),
        evsignal_new(base, SIGTERM, on_signal, base),
        evsignal_new(base, SIGINT, on_signal, base),
    };
    const struct timeval tick = {.tv_usec = TICK_MICROSECONDS};
    bool ready = true;
    for (size_t i = 0; i < COUNT_OF(events); i++)
        ready = ready && events[i] && event_add(events[i], i == 0 ? &tick : NULL) == 0;
    if (!ready)
        log_error("cannot run the event loop: out of memory or descriptors");
    bool served = ready && run(base);
    for (unsigned i = 0; i < endpoint_count; i++)
        endpoint_close(&endpoints[i]);
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    return served;
}

int main(int argc, char **argv)
{
    log_set_name("cotenant-device-plugin");
    node.options = options_parse(argc, argv);
    signal(SIGPIPE, SIG_IGN);
    const char *error = health_open(&node);
    if (error) {
        log_error("%s", error);
        return EXIT_FAILURE;
    }
    if (!offer(RESOURCE_GPU) || !offer(RESOURCE_MEMORY) ||
        (node.options.nvshare && !offer(RESOURCE_NVSHARE)))
        return OPTIONS_WRONG_USAGE;
    if (!claim_folder(node.options.plugin_dir) ||
        (node.options.mode == NODE_CDI && !cdi_write(&node.options)))
        return EXIT_FAILURE;

    struct event_base *base = event_base_new();
    if (!base) {
        log_error("cannot make an event loop: %m");
        return EXIT_FAILURE;
    }
    bool served = serve(base);
    event_base_free(base);
    return served ? EXIT_SUCCESS : EXIT_FAILURE;
}
