#include "cli/profile/host.h"

#include "../unit/common/support.h"

#include <sys/mman.h>
#include <sys/wait.h>

/* Sizes are in MiB. */
struct entry {
    const char *permissions, *name;
    unsigned inode, size, rss, pss;
    const char *flags;
};

#define put(state, pid, ...)                                   \
    put_smaps(state, pid, (const struct entry[]){__VA_ARGS__}, \
              COUNT_OF(((const struct entry[]){__VA_ARGS__})))

static void put_smaps(void **state, pid_t pid, const struct entry *entries, size_t count)
{
    char name[32], *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    unsigned long long address = 0xa0000000;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        unsigned long long end = address + entry->size * MIB;
        fprintf(out, "%llx-%llx %s 00000000 %s %u      %s\n", address, end, entry->permissions,
                entry->inode ? "fe:01" : "00:00", entry->inode, entry->name);
        fprintf(out, "Size: %u kB\nRss: %u kB\nPss: %u kB\nPss_Dirty: 4 kB\nSwapPss: 8 kB\n",
                entry->size * 1024, entry->rss * 1024, entry->pss * 1024);
        fprintf(out, "VmFlags: rd mr %s \n", entry->flags);
        address = end;
    }
    fclose(out);
    snprintf(name, sizeof(name), "%d/smaps", pid);
    scratch_write(*state, name, text, 0644);
    free(text);
}

static struct host_usage measure(void **state, size_t count)
{
    return host_measure_under(*state, (pid_t[]){1, 2, 3}, count);
}

static void each_mapping_goes_to_its_part(void **state)
{
    static const struct {
        struct entry entry;
        enum host_part part;
    } cases[] = {
        {{"rw-p", "[heap]", 0, 8, 3, 3, "ac"}, HOST_HEAP},
        {{"rw-p", "", 0, 8, 3, 3, "ac hg"}, HOST_HEAP},
        {{"rw-p", "", 0, 8, 3, 3, "ac dd"}, HOST_HEAP},
        {{"rw-s", "/dev/shm/torch_1_2 (deleted)", 5, 8, 3, 3, "sh"}, HOST_HEAP},
        {{"rw-s", "/dev/zero (deleted)", 5, 8, 3, 3, "sh"}, HOST_HEAP},
        {{"rw-s", "/dev/nvidiactl", 5, 8, 3, 3, "sh dd mm"}, HOST_PINNED},
        {{"rw-p", "", 0, 8, 3, 3, "dc ac"}, HOST_HEAP},
        {{"r-xp", "/usr/lib/libcuda.so.580.1", 5, 8, 3, 1, "ex"}, HOST_CUDA_LIBRARY},
        {{"r--p", "/my env/libcublasLt.so.13 (deleted)", 5, 8, 3, 3, ""}, HOST_CUDA_LIBRARY},
        {{"r--p", "/torch/lib/libtorch_cuda.so", 5, 8, 3, 3, ""}, HOST_CUDA_LIBRARY},
        {{"r-xp", "/usr/lib/libcurl.so.4", 5, 8, 3, 3, "ex"}, HOST_OTHER_FILE},
        {{"r--s", "/libcuda/model_cuda.safetensors", 5, 8, 3, 3, ""}, HOST_OTHER_FILE},
        {{"rw-p", "", 0, 8, 3, 3, "dc ac dd hg"}, HOST_COTENANT},
        {{"r-xp", "/opt/lib/libcotenant.so", 5, 8, 3, 3, "ex"}, HOST_COTENANT},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        put_smaps(state, 1, &cases[i].entry, 1);
        struct host_usage usage = measure(state, 1);
        if (usage.resident[cases[i].part] != 3 * MIB || usage.mapped[cases[i].part] != 8 * MIB)
            fail_msg("case %zu went to another part", i);
        assert_int_equal(host_resident(&usage), 3 * MIB);
    }
}

static void reserved_addresses_are_not_mapped_memory(void **state)
{
    put(state, 1, {"---p", "", 0, 90000, 0, 0, ""}, {"rw-p", "", 0, 64, 0, 0, ""},
        {"---p", "", 0, 4, 2, 2, ""}, {"rw-s", "/dev/nvidia0", 5, 2, 0, 0, "pf io"});
    struct host_usage usage = measure(state, 1);
    assert_int_equal(usage.mapped[HOST_HEAP], 68 * MIB);
    assert_int_equal(usage.mapped[HOST_PINNED], 0);
    assert_int_equal(usage.resident[HOST_HEAP], 2 * MIB);
}

static void a_pinned_buffer_is_pinned_in_a_fork_too(void **state)
{
    put(state, 1, {"rw-s", "/dev/zero (deleted)", 9, 256, 0, 0, "sh"});
    put(state, 2, {"rw-s", "/dev/zero (deleted)", 9, 256, 256, 256, "sh"});
    struct host_usage usage = measure(state, 2);
    assert_int_equal(usage.resident[HOST_PINNED], 256 * MIB);
    assert_int_equal(usage.mapped[HOST_PINNED], 256 * MIB);
    assert_int_equal(usage.mapped[HOST_HEAP], 0);
}

static void shared_pages_count_once(void **state)
{
    /* A forked heap, 100 shared and 10 each; a library that strangers map too; a file each. */
    for (pid_t pid = 1; pid <= 2; pid++) {
        put(state, pid, {"rw-p", "[heap]", 0, 200, 110, 60, ""},
            {"r-xp", "/libcudnn.so", 7, 300, 40, 4, ""}, {"r--p", "/libcudnn.so", 7, 20, 10, 1, ""},
            {"r--p", "/data", 10 + (unsigned)pid, 30, 20, 5, ""});
    }
    struct host_usage usage = measure(state, 3);
    assert_int_equal(usage.resident[HOST_HEAP], 120 * MIB);
    assert_int_equal(usage.resident[HOST_CUDA_LIBRARY], 50 * MIB);
    assert_int_equal(usage.mapped[HOST_CUDA_LIBRARY], 320 * MIB);
    assert_int_equal(usage.resident[HOST_OTHER_FILE], 40 * MIB);
    assert_int_equal(usage.overlap, 150 * MIB);

    json_t *host = host_json(&usage);
    const json_t *mapped = json_object_get(host, "mapped");
    assert_int_equal(json_integer_value(json_object_get(host, "peak_rss_bytes")), 210 * MIB);
    assert_int_equal(json_integer_value(json_object_get(host, "other_file_bytes")), 40 * MIB);
    assert_int_equal(json_integer_value(json_object_get(mapped, "total_bytes")), 780 * MIB);
    json_decref(host);
}

static void what_cannot_be_read_is_unknown(void **state)
{
    scratch_write(*state, "1/smaps", "", 0644);
    scratch_write(*state, "2/smaps", "Rss:\n7f-\n\n-\n7f-80 r", 0644);
    struct host_usage usage = measure(state, 3);
    assert_false(usage.known);
    json_t *host = host_json(&usage);
    assert_true(json_is_null(json_object_get(host, "peak_rss_bytes")));
    assert_true(json_is_null(json_object_get(json_object_get(host, "mapped"), "heap_bytes")));
    json_decref(host);

    uint64_t resident;
    assert_false(host_estimate((pid_t[]){-1}, 1, NULL, &resident));
}

static void a_real_fork_adds_little(void **state)
{
    (void)state;
    const uint64_t size = 64 * MIB;
    char *heap = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(heap, MAP_FAILED);
    memset(heap, 1, size);
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    pid_t pids[] = {getpid(), fork()};
    if (pids[1] == 0) {
        close(ends[1]);
        _exit((int)read(ends[0], heap, 1));
    }
    struct host_usage one = host_measure(pids, 1), both = host_measure(pids, 2);
    uint64_t estimate = 0;
    bool estimated = host_estimate(pids, 2, &both, &estimate);
    close(ends[0]);
    close(ends[1]);
    waitpid(pids[1], NULL, 0);
    munmap(heap, size);

    uint64_t alone = host_resident(&one);
    assert_true(estimated && one.resident[HOST_HEAP] >= size);
    assert_in_range(host_resident(&both), alone - size / 2, alone + size / 2);
    assert_in_range(estimate, alone - size / 2, alone + size / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        scratch_test(each_mapping_goes_to_its_part),
        scratch_test(reserved_addresses_are_not_mapped_memory),
        scratch_test(a_pinned_buffer_is_pinned_in_a_fork_too),
        scratch_test(shared_pages_count_once),
        scratch_test(what_cannot_be_read_is_unknown),
        cmocka_unit_test(a_real_fork_adds_little),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
