/*
 * Asks both resolvers for each name in the arguments, at many CUDA versions and with each flag.
 * Prints a line a question: the question, the statuses, and the answer's address and file.
 * Before those, it prints the address that dlsym gives for each name.
 */
#include "buffer.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const int versions[] = {2000,  3020,  4000,  6050,  7000,  10000, 10010, 11000, 11020,
                               11030, 11040, 12000, 12020, 12050, 12080, 13000, 99000};

static void show(void *address)
{
    Dl_info place;
    printf("\t%p\t%s\n", address,
           address && dladdr(address, &place) ? basename(place.dli_fname) : "");
}

int main(int argc, char **argv)
{
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    NEED(driver);
    CUresult (*first)(const char *, void **, int, cuuint64_t) = dlsym(driver, "cuGetProcAddress");
    __typeof__(cuGetProcAddress_v2) *second = dlsym(driver, "cuGetProcAddress_v2");
    NEED(first && second);

    for (int i = 1; i < argc; i++) {
        printf("dlsym %s\t", argv[i]);
        show(dlsym(driver, argv[i]));
    }
    for (int i = 1; i < argc; i++) {
        /* The resolver knows a call by its name without a suffix. */
        for (size_t v = 0; v < COUNT_OF(versions) && !strchr(argv[i], '_'); v++) {
            for (unsigned flags = 1; flags <= 2; flags++) {
                void *address = NULL, *again = NULL;
                CUdriverProcAddressQueryResult found = CU_GET_PROC_ADDRESS_SUCCESS;
                CUresult status = second(argv[i], &address, versions[v], flags, &found);
                CUresult first_status = first(argv[i], &again, versions[v], flags);
                printf("%s %d %u\t%d %d %d %s", argv[i], versions[v], flags, status, found,
                       first_status, address == again ? "same" : "different");
                show(address);
            }
        }
    }
    return 0;
}
