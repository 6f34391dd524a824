#include "preload/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* By number, because glibc before 2.33 exports no fstat. */
static bool describe(int number, struct stat *status)
{
    return syscall(SYS_fstat, number, status) == 0;
}

struct descriptor descriptor_adopt(int number)
{
    if (number >= 0 && number <= STDERR_FILENO) {
        int low = number;
        number = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        close(low);
    }
    struct stat status;
    if (number < 0 || !describe(number, &status))
        return (struct descriptor){0};
    return (struct descriptor){true, number, status.st_dev, status.st_ino};
}

int descriptor_number(const struct descriptor *descriptor)
{
    struct stat status;
    bool ours = descriptor->open && describe(descriptor->number, &status) &&
                status.st_dev == descriptor->device && status.st_ino == descriptor->inode;
    return ours ? descriptor->number : -1;
}

void descriptor_close(struct descriptor *descriptor)
{
    int number = descriptor_number(descriptor);
    if (number >= 0)
        close(number);
    descriptor->open = false;
}
