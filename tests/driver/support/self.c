#include "self.h"

#include <fcntl.h>
#include <jansson.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

bool self_managed(void)
{
    return getenv("COTENANT_BIN") != NULL;
}

static pid_t start_command(char *verb, char *argument, int output)
{
    char *argv[] = {getenv("COTENANT_BIN"), verb, argument, NULL};
    REQUIRE(argv[0]);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    pid_t child;
    REQUIRE(posix_spawn(&child, argv[0], &actions, NULL, argv, environ) == 0);
    posix_spawn_file_actions_destroy(&actions);
    return child;
}

int self_reap(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static uint64_t figure(const json_t *object, const char *name)
{
    const json_t *value = json_object_get(object, name);
    if (!json_is_integer(value))
        check_fail(CHECK_PLACE, name);
    return (uint64_t)json_integer_value(value);
}

struct self_status self_status(void)
{
    if (!self_managed())
        return (struct self_status){0};
    int ends[2];
    REQUIRE(pipe2(ends, O_CLOEXEC) == 0);
    pid_t command = start_command("status", "--json", ends[1]);
    close(ends[1]);
    FILE *text = fdopen(ends[0], "r");
    REQUIRE(text);
    json_t *status = json_loadf(text, 0, NULL);
    fclose(text);
    REQUIRE(self_reap(command) == 0 && status);

    size_t index;
    json_t *tenant, *own_entry = NULL;
    json_array_foreach (json_object_get(status, "tenants"), index, tenant) {
        if (figure(tenant, "pid") == (uint64_t)getpid())
            own_entry = tenant;
    }
    REQUIRE(own_entry);
    struct self_status self = {
        .evictions = figure(own_entry, "evictions"),
        .copied_out = figure(own_entry, "copied_out_bytes"),
        .copied_in = figure(own_entry, "copied_in_bytes"),
        .host = figure(own_entry, "host_bytes"),
    };
    const json_t *gpu = json_array_get(json_object_get(own_entry, "gpus"), 0);
    if (gpu) {
        self.allocated = figure(gpu, "allocated_bytes");
        self.resident = figure(gpu, "resident_bytes");
        self.swapped = figure(gpu, "swapped_bytes");
        self.overhead = (uint64_t)json_integer_value(json_object_get(gpu, "overhead_bytes"));
    }
    json_decref(status);
    return self;
}

void self_expect(const char *file, int line, const char *name, size_t offset, uint64_t expected)
{
    if (!self_managed())
        return;
    uint64_t actual, deadline = clock_now() + 3 * SECOND;
    for (;; clock_sleep(10 * MILLISECOND)) {
        struct self_status self = self_status();
        memcpy(&actual, (char *)&self + offset, sizeof(actual));
        if (actual == expected || clock_now() > deadline)
            break;
    }
    check_equal(file, line, name, actual, expected);
}

pid_t self_evict_begin(void)
{
    if (!self_managed())
        return 0;
    check_enter("cotenant evict");
    char who[16];
    snprintf(who, sizeof(who), "%d", getpid());
    int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    REQUIRE(nowhere >= 0);
    pid_t command = start_command("evict", who, nowhere);
    close(nowhere);
    return command;
}

bool self_evict_end(pid_t command)
{
    if (!command)
        return true;
    bool evicted = self_reap(command) == 0;
    if (evicted)
        puts("evicted"); /* test_driver.py looks for this */
    return evicted;
}

void self_check_swapped(void)
{
    if (!self_managed())
        return;
    struct self_status self = self_status();
    CHECK(self.allocated > 0);
    EQUAL(self.resident, 0);
    EQUAL(self.swapped, self.allocated);
}

void self_evict_unchecked(void)
{
    CHECK(self_evict_end(self_evict_begin()));
}

void self_evict(void)
{
    self_evict_unchecked();
    self_check_swapped();
}
