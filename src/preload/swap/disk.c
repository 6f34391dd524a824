#include "preload/swap/disk.h"

#include "common/scale.h"
#include "common/units.h"
#include "common/wire.h"
#include "preload/descriptor.h"
#include "preload/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/vfs.h>
#include <unistd.h>

#define BOUNCE_BYTES (16 * MIB)

/* A leaf lock: copies are released from the program's threads, outside the memory lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct descriptor file;
static uint64_t end, in_use; /* space is not reused: the file goes whenever it is empty */
static void *bounce;

static const char *explain(const char *what, const char *why)
{
    static char line[WIRE_TEXT_SIZE];
    (void)snprintf(line, sizeof(line), "%s in %.80s: %s", what, settings.swap_dir, why);
    return line;
}

static int open_unlinked(void)
{
    int number = open(settings.swap_dir, O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (number >= 0 || (errno != EOPNOTSUPP && errno != EISDIR))
        return number;
    char path[PATH_MAX + 32];
    (void)snprintf(path, sizeof(path), "%s/cotenant-XXXXXX", settings.swap_dir);
    if ((number = mkostemp(path, O_CLOEXEC)) >= 0)
        unlink(path);
    return number;
}

static const char *open_file(void)
{
    struct statfs system;
    if (statfs(settings.swap_dir, &system) == 0 &&
        (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC))
        return explain("no swap file", "that folder is in RAM; choose another with --swap-dir");
    file = descriptor_adopt(open_unlinked());
    if (!file.open)
        return explain("cannot make a swap file", strerror(errno));
    fcntl(file.number, F_SETFL, O_DIRECT); /* where that fails, transfer() empties the cache */

    bounce = mmap(NULL, BOUNCE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (bounce == MAP_FAILED) {
        descriptor_close(&file);
        return explain("cannot make a swap file", strerror(ENOMEM));
    }
    madvise(bounce, BOUNCE_BYTES, MADV_DONTFORK);
    madvise(bounce, BOUNCE_BYTES, MADV_DONTDUMP);
    return NULL;
}

static void close_if_empty(void)
{
    if (in_use > 0 || !file.open)
        return;
    descriptor_close(&file);
    munmap(bounce, BOUNCE_BYTES);
    end = 0;
}

/* Returns an errno value. Asks first, so as neither to fill the disk nor to raise SIGXFSZ. */
static int preallocate(uint64_t size)
{
    int number = descriptor_number(&file);
    struct rlimit limit;
    struct statfs system;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && end + size > limit.rlim_cur)
        return EFBIG;
    if (fstatfs(number, &system) == 0 && system.f_bavail * (uint64_t)system.f_bsize < size)
        return ENOSPC;
    return fallocate(number, 0, (off_t)end, (off_t)size) == 0 || errno == EOPNOTSUPP ? 0 : errno;
}

const char *disk_reserve(uint64_t size, uint64_t *offset)
{
    pthread_mutex_lock(&lock);
    const char *why = file.open ? NULL : open_file();
    int error = why ? 0 : preallocate(size);
    if (error) {
        char what[64];
        (void)snprintf(what, sizeof(what), "cannot reserve %s", units_size(size).text);
        why = explain(what, strerror(error));
    } else if (!why) {
        *offset = end;
        end += size;
        in_use += size;
    }
    close_if_empty();
    pthread_mutex_unlock(&lock);
    return why;
}

void disk_release(uint64_t offset, uint64_t size)
{
    pthread_mutex_lock(&lock);
    fallocate(descriptor_number(&file), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset,
              (off_t)size);
    in_use -= size;
    close_if_empty();
    pthread_mutex_unlock(&lock);
}

/* Between the bounce buffer and the file. Returns an errno value. */
static int transfer(bool saving, uint64_t offset, uint64_t size)
{
    int number = descriptor_number(&file);
    for (uint64_t done = 0; done < size;) {
        char *at = (char *)bounce + done;
        ssize_t moved = saving ? pwrite(number, at, size - done, (off_t)(offset + done))
                               : pread(number, at, size - done, (off_t)(offset + done));
        if (moved == 0 || (moved < 0 && errno != EINTR))
            return moved == 0 ? EIO : errno;
        done += moved > 0 ? (uint64_t)moved : 0;
    }
    if (fcntl(number, F_GETFL) & O_DIRECT)
        return 0;
    if (saving && fdatasync(number) != 0)
        return errno;
    posix_fadvise(number, (off_t)offset, (off_t)size, POSIX_FADV_DONTNEED);
    return 0;
}

const char *disk_save(uint64_t offset, CUdeviceptr from, uint64_t size, CUstream stream)
{
    for (uint64_t done = 0; done < size; done += BOUNCE_BYTES) {
        uint64_t part = min_u64(BOUNCE_BYTES, size - done);
        CUresult result = DRIVER(cuMemcpyDtoHAsync_v2)(bounce, from + done, part, stream);
        if (result || (result = DRIVER(cuStreamSynchronize)(stream)))
            return explain("cannot copy to the swap file", driver_error(result));
        int error = transfer(true, offset + done, part);
        if (error)
            return explain("cannot write the swap file", strerror(error));
    }
    return NULL;
}

const char *disk_load(CUdeviceptr to, uint64_t offset, uint64_t size, CUstream stream)
{
    for (uint64_t done = 0; done < size; done += BOUNCE_BYTES) {
        uint64_t part = min_u64(BOUNCE_BYTES, size - done);
        int error = transfer(false, offset + done, part);
        if (error)
            return explain("cannot read the swap file", strerror(error));
        CUresult result = DRIVER(cuMemcpyHtoDAsync_v2)(to + done, bounce, part, stream);
        if (result || (result = DRIVER(cuStreamSynchronize)(stream)))
            return explain("cannot copy from the swap file", driver_error(result));
    }
    return NULL;
}

void disk_abandon(void)
{
    descriptor_close(&file);
}
