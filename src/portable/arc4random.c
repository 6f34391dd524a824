/*
 * Debian's libevent archive calls these two, which came with glibc 2.36. With them here, programs
 * that were built there also start on Ubuntu 22.04 and RHEL 9.
 */
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/random.h>

/* It cannot report a failure, so like glibc's it aborts. */
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
void arc4random_buf(void *buffer, size_t size)
{
    for (size_t filled = 0; filled < size;) {
        ssize_t got = getrandom((char *)buffer + filled, size - filled, 0);
        if (got > 0)
            filled += (size_t)got;
        else if (errno != EINTR)
            abort();
    }
}

uint32_t arc4random(void)
{
    uint32_t number;
    arc4random_buf(&number, sizeof(number));
    return number;
}
