#include "preload/sites/stack.h"

#include "preload/sites/interpreter.h"
#include "preload/sites/native.h"
#include "preload/sites/peek.h"
#include "preload/sites/python.h"
#include "preload/sites/writer.h"
#include "preload/thread.h"

#include <errno.h>
#include <link.h>

/* It is over all that is static in this folder, so that a small stack is enough to record one. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct walk native, python;
static union {
    struct journal_site site;
    char room[sizeof(struct journal_site) + JOURNAL_MOST_FRAMES * sizeof(uint32_t)];
} joined;

/* A child that was forked while we had the loader's lock would never get it. */
static __thread bool is_forking __attribute__((tls_model("initial-exec")));

static void before_fork(void)
{
    if ((is_forking = writer_journal && thread_locks == 0))
        thread_lock(&lock);
}

static void after_fork(void)
{
    if (is_forking)
        thread_unlock(&lock);
}

static void after_fork_in_child(void)
{
    after_fork();
    peek_stop();
    writer_journal = NULL;
}

bool stack_start(const char *job_id)
{
    if (!writer_open(job_id))
        return false;
    peek_start();
    pthread_atfork(before_fork, after_fork, after_fork_in_child);
    return true;
}

/*
 * Runs for the first image only, so that no library is unmapped meanwhile. It must not allocate: a
 * hook of malloc may have a lock under which it waits for the loader's. Says if any was unloaded.
 */
static int notice_libraries(struct dl_phdr_info *info, size_t size, void *any_unloaded)
{
    (void)size;
    static uint64_t loads, unloads;
    *(bool *)any_unloaded = info->dlpi_subs != unloads;
    if (info->dlpi_subs != unloads || (info->dlpi_adds != loads && !interpreter.is_present))
        interpreter_find();
    loads = info->dlpi_adds;
    unloads = info->dlpi_subs;
    interpreter_ask();
    return 1;
}

static void push(uint32_t frame)
{
    if (frame)
        joined.site.frames[joined.site.frame_count++] = frame;
}

static uint32_t named_frame(const char *name)
{
    return writer_add_frame((struct journal_frame){.function = writer_add_text(name)});
}

/* Python's frames stand for the interpreter's own. Of a stack that is too deep, the inner part. */
static void join(void)
{
    const struct walked_frame *in_c = native.frames, *c_end = in_c + native.count;
    const struct walked_frame *in_python = python.frames, *python_end = in_python + python.count;
    while ((in_c < c_end || in_python < python_end) &&
           !(python.is_cut && in_python == python_end) &&
           joined.site.frame_count + 1 < JOURNAL_MOST_FRAMES) {
        if (in_c == c_end || (in_python < python_end && in_python->place < in_c->place))
            push(in_python++->id);
        else if (python.count > 0 && in_c->image == interpreter.own_image)
            in_c++;
        else
            push(in_c++->id);
    }
    if (in_c < c_end || in_python < python_end || python.is_cut || (native.is_cut && !python.count))
        push(named_frame("(outer frames left out)"));
}

uint32_t stack_record(const char *call, uint32_t flags)
{
    int error = errno;
    thread_lock(&lock);
    peek_begin();
    bool any_unloaded = false;
    dl_iterate_phdr(notice_libraries, &any_unloaded);
    if (any_unloaded)
        native_forget();
    native_walk(&native);
    bool lacks_python = python_walk(&python) && python.count == 0;
    joined.site.flags = flags | (lacks_python ? JOURNAL_LACKS_PYTHON : 0);
    joined.site.frame_count = 0;
    push(named_frame(call));
    join();
    uint32_t site = writer_add(JOURNAL_SITE, &joined,
                               sizeof(joined.site) + joined.site.frame_count * sizeof(uint32_t));
    thread_unlock(&lock);
    errno = error;
    return site ? site : writer_unknown_site();
}
