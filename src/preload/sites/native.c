#include "preload/sites/native.h"

#include "common/path.h"
#include "preload/sites/table.h"
#include "preload/sites/unwind.h"
#include "preload/sites/writer.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LONGEST_BUILD_ID 64

struct known_image {
    struct image image;
    uint32_t id;
};

struct known_address {
    struct unwind_rule rule;
    uintptr_t image;
    uint32_t frame; /* zero for one that is left out */
};

static struct table addresses = {.value_words = sizeof(struct known_address) / sizeof(uint64_t)};
static struct known_image images[128];
static size_t image_count;

void native_forget(void)
{
    table_clear(&addresses);
    image_count = 0;
}

/* By this the reader can tell whether the file at that path is still the one that ran. */
static uint32_t add_build_id(const struct image *image)
{
    char text[2 * LONGEST_BUILD_ID + 1] = "";
    for (const Elf64_Phdr *segment = image->segments;
         segment < image->segments + image->segment_count; segment++) {
        const uint8_t *notes = image_address(image, segment->p_vaddr);
        for (uint64_t at = 0; segment->p_type == PT_NOTE && segment->p_align == 4 &&
                              at + sizeof(Elf64_Nhdr) <= segment->p_memsz;) {
            const Elf64_Nhdr *note = (const void *)(notes + at);
            uint64_t contents = at + sizeof(*note) + round_up(note->n_namesz, 4);
            at = contents + round_up(note->n_descsz, 4);
            if (at > segment->p_memsz || note->n_type != NT_GNU_BUILD_ID || note->n_namesz != 4 ||
                memcmp(note + 1, "GNU", 4) != 0 || note->n_descsz > LONGEST_BUILD_ID)
                continue;
            for (size_t i = 0; i < note->n_descsz; i++)
                snprintf(text + 2 * i, 3, "%02x", notes[contents + i]);
        }
    }
    return writer_add_text(text);
}

static uint32_t add_image(const struct image *image)
{
    static char path[PATH_MAX];
    const char *named = *image->path ? image->path : PATH_OWN("/exe");
    struct journal_image record = {writer_add_text(realpath(named, path) ? path : image->path),
                                   add_build_id(image)};
    return writer_add(JOURNAL_IMAGE, &record, sizeof(record));
}

/* The argument's `start` is the address to look for. */
static bool take_if_around(const struct image *image, void *argument)
{
    struct image *found = argument;
    if (!image_contains(image, (const void *)found->start))
        return false;
    *found = *image;
    return true;
}

/* One that has a frame on this thread's stack is not unloaded meanwhile. */
static const struct known_image *image_around(uintptr_t address)
{
    for (size_t i = 0; i < image_count; i++)
        if (image_contains(&images[i].image, (const void *)address))
            return &images[i];
    struct image image = {.start = address};
    if (!image_each(take_if_around, &image))
        return NULL;
    image_count %= COUNT_OF(images);
    images[image_count] = (struct known_image){image, add_image(&image)};
    return &images[image_count++];
}

/* Code that was made at run time lies in no image, and ends the walk. */
static struct known_address look_up(uintptr_t address)
{
    const struct known_address *cached = table_find(&addresses, address);
    if (cached)
        return *cached;
    struct known_address known = {0};
    const struct known_image *around = image_around(address);
    if (!around)
        return known;
    known.rule = unwind_find_rule(&around->image, address);
    known.image = around->image.start;
    if (!image_contains(&around->image, &addresses))
        known.frame = writer_add_frame(
            (struct journal_frame){.address = address - around->image.base, .image = around->id});
    table_add(&addresses, address, &known);
    return known;
}

/* Asking for its frame's address gives it a frame pointer, at which the caller's is saved. */
__attribute__((noinline)) void native_walk(struct walk *walk)
{
    struct unwind_registers registers = {(uintptr_t)__builtin_return_address(0),
                                         (uintptr_t)__builtin_dwarf_cfa(),
                                         *(const uintptr_t *)__builtin_frame_address(0)};
    walk->count = 0;
    bool goes_on = true;
    while (goes_on && walk->count < WALK_MOST_FRAMES) {
        /* A return address may already be of the next line, or the next function. */
        struct known_address known = look_up(max_u64(registers.address - 1, 1));
        if (known.frame)
            walk->frames[walk->count++] =
                (struct walked_frame){known.frame, registers.stack_pointer, known.image};
        goes_on = unwind_step(&known.rule, &registers);
    }
    walk->is_cut = goes_on;
}
