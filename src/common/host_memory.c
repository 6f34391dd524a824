#include "common/host_memory.h"

#include "common/host_memory_tree.h"
#include "common/path.h"
#include "common/text.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#define UNLIMITED UINT64_MAX
#define FILE_SIZE 8192

/* Where a version of cgroups keeps its figures. Reading mountinfo would cost more than the rest. */
struct hierarchy {
    const char *mount;
    const char *limits[2];
    const char *usage;
    const char *cache[2];   /* in memory.stat: file pages, which the kernel can take back... */
    const char *unsaved[2]; /* ...though not these, until they are on disk */
};

static const struct hierarchy version_1 = {
    .mount = "sys/fs/cgroup/memory",
    .limits = {"memory.limit_in_bytes"},
    .usage = "memory.usage_in_bytes",
    .cache = {"total_active_file ", "total_inactive_file "},
    .unsaved = {"total_dirty ", "total_writeback "},
};

/* Past memory.high nothing is killed, but with no swap the whole cgroup all but stops. */
static const struct hierarchy version_2 = {
    .mount = "sys/fs/cgroup",
    .limits = {"memory.max", "memory.high"},
    .usage = "memory.current",
    .cache = {"active_file ", "inactive_file "},
    .unsaved = {"file_dirty ", "file_writeback "},
};

/* A file that cannot be read is empty. The kernel hands over each of these in one read. */
static void read_file(const char *dir, const char *name, char *text, size_t size)
{
    char path[PATH_MAX];
    int fd = path_join(path, dir, name) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    ssize_t length = 0;
    if (fd >= 0) {
        length = read(fd, text, size - 1);
        close(fd);
    }
    text[length > 0 ? length : 0] = '\0';
}

/* By hand, because newer headers redirect strtoull to a symbol that older libraries lack. */
static uint64_t number_or(const char *text, uint64_t fallback)
{
    text += strspn(text, " \t");
    if (!text_is_digit(*text))
        return fallback;
    uint64_t value = 0;
    for (; text_is_digit(*text); text++) {
        if (__builtin_mul_overflow(value, 10, &value) ||
            __builtin_add_overflow(value, *text - '0', &value))
            return UNLIMITED;
    }
    return value;
}

/* The number on the line that starts with `key`. */
static uint64_t field_or(const char *text, const char *key, uint64_t fallback)
{
    for (const char *at = text; (at = strstr(at, key)); at++) {
        if (at == text || at[-1] == '\n')
            return number_or(at + strlen(key), fallback);
    }
    return fallback;
}

static uint64_t file_number_or(const char *dir, const char *name, uint64_t fallback)
{
    char text[32];
    read_file(dir, name, text, sizeof(text));
    return number_or(text, fallback);
}

static uint64_t margin(uint64_t limit)
{
    return min_u64(max_u64(limit / 20, 64 * MIB), 4 * GIB);
}

static uint64_t spare_in_cgroup(const struct hierarchy *hierarchy, const char *dir, uint64_t ram)
{
    uint64_t limit = UNLIMITED;
    for (size_t i = 0; i < COUNT_OF(hierarchy->limits) && hierarchy->limits[i]; i++)
        limit = min_u64(limit, file_number_or(dir, hierarchy->limits[i], UNLIMITED));
    /* The machine runs out first. */
    if (limit > ram)
        return UNLIMITED;

    char stat[FILE_SIZE];
    read_file(dir, "memory.stat", stat, sizeof(stat));
    uint64_t cache = 0;
    uint64_t unsaved = 0;
    for (size_t i = 0; i < COUNT_OF(hierarchy->cache); i++) {
        cache += field_or(stat, hierarchy->cache[i], 0);
        unsaved += field_or(stat, hierarchy->unsaved[i], 0);
    }
    uint64_t used = less_u64(file_number_or(dir, hierarchy->usage, 0), less_u64(cache, unsaved));
    return less_u64(less_u64(limit, used), margin(limit));
}

static uint64_t spare_in_ancestors(const struct hierarchy *hierarchy, const char *root,
                                   const char *cgroup, uint64_t ram)
{
    char mount[PATH_MAX];
    char dir[PATH_MAX];
    /* A cgroup outside our namespace cannot be seen from here. */
    if (strncmp(cgroup, "/..", 3) == 0 || !path_join(mount, root, hierarchy->mount))
        return UNLIMITED;

    /* A container without a cgroup namespace has only the end of its path under the mount. */
    do {
        cgroup += *cgroup == '/';
        if (path_join(dir, mount, cgroup) && access(dir, F_OK) == 0)
            break;
        cgroup = strchrnul(cgroup, '/');
    } while (*cgroup);
    if (!*cgroup)
        return spare_in_cgroup(hierarchy, mount, ram);

    uint64_t spare = UNLIMITED;
    for (size_t top = strlen(mount); strlen(dir) >= top; *strrchr(dir, '/') = '\0')
        spare = min_u64(spare, spare_in_cgroup(hierarchy, dir, ram));
    return spare;
}

static bool lists_memory(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));) {
        if (strcmp(name, "memory") == 0)
            return true;
    }
    return false;
}

static uint64_t spare_in_cgroups(const char *root, pid_t pid, uint64_t ram)
{
    char name[32] = "proc/self/cgroup";
    if (pid)
        snprintf(name, sizeof(name), "proc/%d/cgroup", pid);
    char text[FILE_SIZE];
    read_file(root, name, text, sizeof(text));

    /* Lines are "id:controllers:path". The memory controller is in one hierarchy only. */
    const char *unified = NULL;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line)
            continue;
        if (!*controllers)
            unified = line;
        else if (lists_memory(controllers))
            return spare_in_ancestors(&version_1, root, line, ram);
    }
    return unified ? spare_in_ancestors(&version_2, root, unified, ram) : UNLIMITED;
}

static void read_machine(const char *root, uint64_t *ram, uint64_t *available)
{
    char text[FILE_SIZE];
    read_file(root, "proc/meminfo", text, sizeof(text));
    *ram = field_or(text, "MemTotal:", 0) * KIB;
    *available = field_or(text, "MemAvailable:", field_or(text, "MemFree:", 0)) * KIB;

    struct sysinfo info;
    if (!*ram && sysinfo(&info) == 0) {
        *ram = (uint64_t)info.totalram * info.mem_unit;
        *available = (uint64_t)info.freeram * info.mem_unit;
    }
}

uint64_t host_memory_spare_under(const char *root, pid_t pid)
{
    uint64_t ram;
    uint64_t available;
    read_machine(root, &ram, &available);
    return min_u64(less_u64(available, margin(ram)), spare_in_cgroups(root, pid, ram));
}

uint64_t host_memory_spare(pid_t pid)
{
    return host_memory_spare_under("", pid);
}
