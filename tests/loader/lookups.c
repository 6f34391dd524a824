/*
 * Carries out its arguments, which come in pairs, and prints for each look-up the file that has the
 * answer and what dlerror says.
 *
 * open FILE, global FILE      dlopen, with RTLD_LOCAL or RTLD_GLOBAL
 * handle NAME                 dlsym on the last handle
 * default NAME, next NAME     dlsym on RTLD_DEFAULT or RTLD_NEXT
 * its-default, its-next       the same, asked by the library of the last handle (asker.c)
 */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static void *look_up(void *library, const char *how, const char *name)
{
    void *handle = strstr(how, "default") ? RTLD_DEFAULT
                   : strstr(how, "next")  ? RTLD_NEXT
                                          : library;
    void *found = NULL;
    if (strstr(how, "its-")) {
        void (*ask)(void *, const char *, void **) = dlsym(library, "ask");
        ask(handle, name, &found);
    } else {
        /* Through memory, so that this is no tail call. */
        void *volatile answer = dlsym(handle, name);
        found = answer;
    }
    return found;
}

int main(int argc, char **argv)
{
    void *library = NULL;
    for (int i = 1; i + 1 < argc; i += 2) {
        const char *how = argv[i], *name = argv[i + 1];
        if (strcmp(how, "open") == 0 || strcmp(how, "global") == 0) {
            library = dlopen(name, RTLD_NOW | (how[0] == 'g' ? RTLD_GLOBAL : RTLD_LOCAL));
            if (!library) {
                fprintf(stderr, "%s\n", dlerror());
                return 1;
            }
            continue;
        }
        void *found = look_up(library, how, name);
        const char *error = dlerror();
        Dl_info place;
        printf("%s\t%s\n", found && dladdr(found, &place) ? basename(place.dli_fname) : "",
               error ? error : "");
        if (dlerror()) {
            fprintf(stderr, "dlerror spoke twice of %s\n", name);
            return 1;
        }
    }
    return 0;
}
