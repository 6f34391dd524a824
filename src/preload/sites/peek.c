#include "preload/sites/peek.h"

#include "common/path.h"
#include "preload/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* No system has smaller pages. */
#define PAGE (4 * KIB)
#define KEPT_PAGES 16

static __thread struct {
    bool is_known, is_main;
    uintptr_t stack_low, stack_high;
} thread __attribute__((tls_model("initial-exec")));

static uintptr_t used_low, used_high;
static uintptr_t page_starts[KEPT_PAGES];
static char pages[KEPT_PAGES][PAGE];

/*
 * The process's memory as a file, since sandboxes may kill for process_vm_readv. It stays open: to
 * open and close it at each stack would race with a program that reuses numbers.
 */
static struct descriptor memory;
static int memory_number; /* -1 until it has been checked for this stack */
static bool is_forbidden;

static void learn_thread(void)
{
    thread.is_known = true;
    thread.is_main = syscall(SYS_gettid) == getpid();
    pthread_attr_t attributes;
    void *low;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0)
        return;
    if (pthread_attr_getstack(&attributes, &low, &size) == 0) {
        thread.stack_low = (uintptr_t)low;
        thread.stack_high = (uintptr_t)low + size;
    }
    pthread_attr_destroy(&attributes);
}

void peek_begin(void)
{
    if (!thread.is_known)
        learn_thread();
    /* A fiber or a signal handler may run on a stack of its own. */
    used_low = (uintptr_t)__builtin_frame_address(0);
    used_high = used_low >= thread.stack_low ? thread.stack_high : 0;
    memset(page_starts, 0, sizeof(page_starts));
    memory_number = -1;
    is_forbidden = false;
}

static int open_memory(void)
{
    int number = descriptor_number(&memory);
    if (number >= 0)
        return number;
    memory = descriptor_adopt(open(PATH_OWN("/mem"), O_RDONLY | O_CLOEXEC));
    return descriptor_number(&memory);
}

void peek_start(void)
{
    open_memory();
}

void peek_stop(void)
{
    descriptor_close(&memory);
}

bool peek_is_forbidden(void)
{
    return is_forbidden;
}

bool peek_is_on_stack(uintptr_t address, size_t size)
{
    return address >= used_low && address < used_high && size <= used_high - address;
}

bool peek_is_main_thread(void)
{
    return thread.is_main;
}

/* Returns a copy, or NULL. */
static const char *load_page(uintptr_t start)
{
    size_t slot = start / PAGE % KEPT_PAGES;
    if (!start || is_forbidden)
        return NULL;
    if (page_starts[slot] != start) {
        if (memory_number < 0)
            memory_number = open_memory();
        ssize_t copied = pread(memory_number, pages[slot], PAGE, (off_t)start);
        /* Those two mean a bad address. */
        is_forbidden = copied < 0 && errno != EIO && errno != EINVAL;
        page_starts[slot] = copied == PAGE ? start : 0;
    }
    return page_starts[slot] ? pages[slot] : NULL;
}

bool peek(void *copy, uintptr_t address, size_t size)
{
    if (peek_is_on_stack(address, size)) {
        memcpy(copy, (const void *)address, size);
        return true;
    }
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = (address + done) % PAGE;
        const char *page = load_page(address + done - offset);
        if (!page)
            return false;
        part = min_u64(size - done, PAGE - offset);
        memcpy((char *)copy + done, page + offset, part);
    }
    return true;
}

uintptr_t peek_word(uintptr_t address)
{
    uintptr_t word;
    if (address % sizeof(word) == 0 && peek_is_on_stack(address, sizeof(word)))
        return *(const uintptr_t *)address;
    return peek(&word, address, sizeof(word)) ? word : 0;
}
