/* File names: joining them, and finding programs and our own files. Buffers hold PATH_MAX bytes. */
#pragma once

#include "common/base.h"

#include <limits.h>
#include <sys/stat.h>
#include <sys/types.h>

#define PATH_LIBRARY_NAME "libcotenant.so"
#define PATH_LIBRARY_IN_CONTAINER "/usr/lib/cotenant/" PATH_LIBRARY_NAME
#define PATH_NVSHARE_LIBRARY_NAME "libnvshare.so"

/* Each of these sets errno when it fails. */
bool path_join(char *out, const char *dir, const char *name);
bool path_make_absolute(char *out, const char *path);
/* Makes a folder and its parents, unless they exist. `path` is changed only meanwhile. */
bool path_make_folders(char *path, mode_t parents_mode, mode_t mode);

/* stat(2), or lstat with AT_SYMLINK_NOFOLLOW, whose symbols glibc has only since 2.33. */
bool path_examine(const char *path, int flags, struct stat *status);

/*
 * All of a file, as text to be freed; NULL if it cannot be read. The library opens no stream: an
 * exit, also a forked child's, would wind its number back in the program's table of descriptors.
 */
char *path_read(const char *path);

/*
 * The same for a file in /proc that a process's threads share, such as "maps". Pid 0 is the caller.
 * It comes from a thread that lives: /proc/PID has nothing once `main` has called pthread_exit.
 */
char *path_read_of_process(pid_t pid, const char *name);

/* The path of the caller's own entry in /proc, which likewise outlasts `main`. */
#define PATH_OWN(name) (path_has_thread_self() ? "/proc/thread-self" name : "/proc/self" name)
bool path_has_thread_self(void);

/* The last line from offset `begin` on, as far as it fits in `buffer`. Empty if there is none. */
const char *path_read_last_line(int fd, off_t begin, char *buffer, size_t size);

/* The file that is mapped at that address, or the one that has replaced it since. */
bool path_of_code(char *out, uintptr_t address);

/* `name` in the folder above that of the file that holds this code, such as "bin/cotenantd". */
bool path_in_installation(char *out, const char *name);

/* Finds a program as a shell does. errno is ENOENT if there is none, else why it cannot run. */
bool path_find_program(char *out, const char *name);

/* Copies a value of LD_PRELOAD without our library, under either name. `out` is as large as
 * `preload`. */
void path_without_library(char *out, const char *preload);
