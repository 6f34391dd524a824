/* Work in a child process, so that nothing it waits for can hold up the screen. */
#pragma once

#include "common/base.h"

#include <sys/types.h>

struct errand {
    pid_t pid; /* zero while none runs */
    int fd;    /* the child's standard input, output and error */
    char *heard;
    size_t length;
};

/* Sets errno if it fails. */
bool errand_start(struct errand *errand, void (*work)(void *input), void *input);

/*
 * The next line that the child printed, to be freed, or NULL if there is none yet. Once the child
 * has ended and all is read, `pid` is zero.
 */
char *errand_read_line(struct errand *errand);

/* What follows the prefix of a line that cli_error wrote, or NULL for any other line. */
const char *errand_error(const char *line);

/* Stops listening. The child ends when it next reads or writes. */
void errand_leave(struct errand *errand);
