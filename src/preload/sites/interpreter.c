#include "preload/sites/interpreter.h"

#include "common/path.h"
#include "common/text.h"
#include "preload/image.h"
#include "preload/sites/writer.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* An object's type follows its count of references, and in some builds two more words. */
#define LAST_TYPE_WORD 3
/* In every version, a type's flags lie so many words further on. */
#define FLAGS_WORD 20
#define TYPE_IS_READY (1 << 12)

struct interpreter interpreter;

struct search {
    const char *name;
    void *address;
    struct image image;
};

static bool look_in(const struct image *image, void *argument)
{
    struct search *search = argument;
    search->image = *image;
    return (search->address = image_find(image, search->name)) != NULL;
}

/* The first in the order of loading, since a program may hold the copy of a type that counts. */
static void *find(const char *name)
{
    struct search search = {.name = name};
    image_each(look_in, &search);
    return search.address;
}

static bool is_only_python(const struct image *image)
{
    static char path[PATH_MAX];
    const char *name = *image->path                       ? basename(image->path)
                       : realpath(PATH_OWN("/exe"), path) ? basename(path)
                                                          : "";
    return text_has_prefix(name, "python") || text_has_prefix(name, "libpython");
}

/* Layouts change until a version's first release candidate. */
static const struct python_layout *choose_layout(const char *version, size_t object_type)
{
    if (!interpreter.code_type || !text_has_prefix(version, "3.") || strpbrk(version, "ab"))
        return NULL;
    const struct python_layout *layout =
        python_layout_find((unsigned)strtoul(version + 2, NULL, 10), object_type);
    return layout &&
                   *(const size_t *)(interpreter.code_type + layout->type_size) == layout->code_size
               ? layout
               : NULL;
}

static bool look_for_any(const struct image *image, void *argument)
{
    static const char *const signs[] = {"Py_GetVersion", "Py_Initialize", "Py_Version",
                                        "PyGILState_GetThisThreadState", "PyPy_GetVersion"};
    struct search *search = argument;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        search->name = signs[i];
        if (look_in(image, search))
            return true;
    }
    return false;
}

void interpreter_find(void)
{
    static void *found_before;
    struct search search = {0};
    image_each(look_for_any, &search);
    if (search.address == found_before)
        return;
    found_before = search.address;
    interpreter = (struct interpreter){.is_present = search.address != NULL};
    interpreter.type_type = interpreter.is_present ? find("PyType_Type") : NULL;
    if (interpreter.type_type)
        interpreter.own_image = is_only_python(&search.image) ? search.image.start : 0;
    else if (interpreter.is_present)
        interpreter_give_up();
}

static void meet(size_t object_type)
{
    interpreter.is_met = true;
    const char *(*get_banner)(void) = find("Py_GetVersion");
    const char *banner = get_banner ? get_banner() : "";
    char *version = writer_journal->python;
    snprintf(version, sizeof(writer_journal->python), "%.*s", (int)strcspn(banner, " "), banner);

    interpreter.code_type = (uintptr_t)find("PyCode_Type");
    interpreter.text_type = (uintptr_t)find("PyUnicode_Type");
    interpreter.bytes_type = (uintptr_t)find("PyBytes_Type");
    interpreter.thread_state = find("PyGILState_GetThisThreadState");
    void *is_finalizing = find("Py_IsFinalizing");
    interpreter.is_finalizing = is_finalizing ? is_finalizing : find("_Py_IsFinalizing");
    interpreter.layout = choose_layout(version, object_type);
    if (!interpreter.layout || !interpreter.thread_state || !interpreter.is_finalizing)
        interpreter_give_up();
}

/* The offset of an object's type, or zero until the interpreter has started. */
static size_t find_object_type(void)
{
    const uintptr_t *type = interpreter.type_type;
    for (size_t word = 1; type && word <= LAST_TYPE_WORD; word++)
        if (type[word] == (uintptr_t)type && type[word + FLAGS_WORD] & TYPE_IS_READY)
            return word * sizeof(*type);
    return 0;
}

/* A library is listed before it can be called, also when it comes back to the same address. */
void interpreter_ask(void)
{
    size_t object_type = find_object_type();
    if (object_type && !interpreter.is_met)
        meet(object_type);
    interpreter.is_running = object_type && interpreter.layout && !interpreter.is_finalizing();
    interpreter.state = interpreter.is_running ? (uintptr_t)interpreter.thread_state() : 0;
}

void interpreter_give_up(void)
{
    interpreter.layout = NULL;
    writer_journal->gaps |= JOURNAL_UNKNOWN_PYTHON;
}
