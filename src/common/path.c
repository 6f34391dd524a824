#include "common/path.h"

#include "common/text.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define READ_BYTES (64 * KIB)

static bool fits(int length)
{
    if (length >= 0 && length < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

bool path_join(char *out, const char *dir, const char *name)
{
    return fits(snprintf(out, PATH_MAX, "%s/%s", dir, name));
}

bool path_make_absolute(char *out, const char *path)
{
    if (*path == '/')
        return fits(snprintf(out, PATH_MAX, "%s", path));
    char *here = getcwd(NULL, 0);
    bool made = here && path_join(out, here[1] ? here : "", path);
    free(here);
    return made;
}

bool path_examine(const char *path, int flags, struct stat *status)
{
    *status = (struct stat){0};
    return syscall(SYS_newfstatat, AT_FDCWD, path, status, flags) == 0;
}

char *path_read(const char *path)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return NULL;
    char *text = NULL;
    size_t length = 0;
    ssize_t got;
    do {
        char *larger = realloc(text, length + READ_BYTES + 1);
        text = larger ? larger : text;
        got = larger ? read(file, text + length, READ_BYTES) : -1;
        length += got > 0 ? (size_t)got : 0;
    } while (got > 0 || (got < 0 && errno == EINTR));
    close(file);
    if (got < 0) {
        free(text);
        return NULL;
    }
    text[length] = '\0';
    return text;
}

/* Linux has it since 3.17. */
bool path_has_thread_self(void)
{
    static atomic_bool found;
    if (!found)
        found = access("/proc/thread-self", F_OK) == 0;
    return found;
}

char *path_read_of_process(pid_t pid, const char *name)
{
    char folder[24] = "/proc/self", path[96];
    if (pid)
        (void)snprintf(folder, sizeof(folder), "/proc/%d", pid);
    (void)snprintf(path, sizeof(path), "%s/%s", folder, name);
    char *text = path_read(path);
    if (text && *text)
        return text;

    (void)snprintf(path, sizeof(path), "%s/task", folder);
    DIR *threads = opendir(path);
    if (!threads)
        return text;
    for (const struct dirent *entry; !(text && *text) && (entry = readdir(threads));) {
        (void)snprintf(path, sizeof(path), "%s/task/%.16s/%s", folder, entry->d_name, name);
        free(text);
        text = path_read(path);
    }
    closedir(threads);
    return text;
}

const char *path_read_last_line(int fd, off_t begin, char *buffer, size_t size)
{
    off_t tail = lseek(fd, 0, SEEK_END) - (off_t)(size - 1);
    ssize_t length = pread(fd, buffer, size - 1, tail > begin ? tail : begin);
    while (length > 0 && buffer[length - 1] == '\n')
        length--;
    buffer[length > 0 ? length : 0] = '\0';
    const char *newline = strrchr(buffer, '\n');
    return newline ? newline + 1 : buffer;
}

/* A line of /proc/self/maps starts with "begin-end ", in hexadecimal. */
static bool line_covers(const char *line, uintptr_t address)
{
    static const char digits[] = "0123456789abcdef";
    uintptr_t bounds[2] = {0};
    for (size_t i = 0; i < COUNT_OF(bounds) && *line; i++) {
        for (const char *digit; *line && (digit = strchr(digits, *line)); line++)
            bounds[i] = bounds[i] * 16 + (uintptr_t)(digit - digits);
        line += *line == '-';
    }
    return bounds[0] <= address && address < bounds[1];
}

/* Unlike dladdr, the kernel gives the real path, which stays true after a change of directory. */
bool path_of_code(char *out, uintptr_t address)
{
    char *maps = path_read_of_process(0, "maps");
    if (!maps)
        return false;
    char *file = NULL;
    for (char *rest = maps, *line; !file && (line = strsep(&rest, "\n"));) {
        if (line_covers(line, address))
            file = strchr(line, '/');
    }
    char *mark = file ? strstr(file, " (deleted)") : NULL;
    if (mark && !mark[strlen(" (deleted)")])
        *mark = '\0';
    errno = ENOENT;
    bool found = file && fits(snprintf(out, PATH_MAX, "%s", file));
    free(maps);
    return found;
}

bool path_in_installation(char *out, const char *name)
{
    char file[PATH_MAX];
    if (!path_of_code(file, (uintptr_t)path_in_installation))
        return false;
    for (int level = 0; *file && level < 2; level++)
        *strrchr(file, '/') = '\0';
    return path_join(out, file, name);
}

static bool can_run(const char *path)
{
    struct stat status;
    if (!path_examine(path, 0, &status))
        return false;
    if (S_ISREG(status.st_mode))
        return access(path, X_OK) == 0;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return false;
}

bool path_find_program(char *out, const char *name)
{
    if (strchr(name, '/'))
        return fits(snprintf(out, PATH_MAX, "%s", name)) && can_run(out);

    const char *dirs = getenv("PATH");
    int reason = ENOENT;
    for (const char *dir = dirs ? dirs : "/bin:/usr/bin";; dir++) {
        int length = (int)strcspn(dir, ":");
        /* An empty entry is the current folder. */
        if (fits(snprintf(out, PATH_MAX, "%.*s%s/%s", length, dir, length ? "" : ".", name))) {
            if (can_run(out))
                return true;
            if (errno == EACCES && access(out, F_OK) == 0)
                reason = EACCES;
        }
        dir += length;
        if (!*dir)
            break;
    }
    errno = reason;
    return false;
}

void path_without_library(char *out, const char *preload)
{
    /* The loader splits at both. */
    static const char separators[] = ": ";
    char *end = out;
    while (*(preload += strspn(preload, separators))) {
        size_t length = strcspn(preload, separators);
        const char *slash = memrchr(preload, '/', length);
        const char *name = slash ? slash + 1 : preload;
        if (!text_has_prefix(name, PATH_LIBRARY_NAME) &&
            !text_has_prefix(name, PATH_NVSHARE_LIBRARY_NAME)) {
            if (end != out)
                *end++ = ':';
            end = mempcpy(end, preload, length);
        }
        preload += length;
    }
    *end = '\0';
}

bool path_make_folders(char *path, mode_t parents_mode, mode_t mode)
{
    /* A parent that could not be made shows in the last step. */
    int reason = 0;
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, parents_mode) != 0 && errno != EEXIST && !reason)
            reason = errno;
        *slash = '/';
    }
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    errno = reason ? reason : errno;
    return false;
}
