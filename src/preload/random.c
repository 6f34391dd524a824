#include "preload/random.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* By number, because glibc before 2.25 has no getrandom. */
bool random_fill(void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        long got = syscall(SYS_getrandom, (char *)bytes + done, size - done, 0);
        if (got < 0 && errno != EINTR)
            return false;
        done += got > 0 ? (size_t)got : 0;
    }
    return true;
}
