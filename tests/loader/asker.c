/* A library that calls dlsym itself. It is built several times, so each name has rivals. */
#include <dlfcn.h>

void f(void)
{
}
void cudnnFoo(void)
{
}
/* Like a name of the driver's, and one that is. */
void cuFoo(void)
{
}
void cuMemsetD8_v2(void)
{
}

/* No tail call, which would make our caller the one who asks. */
void ask(void *handle, const char *name, void **found)
{
    *found = dlsym(handle, name);
}
