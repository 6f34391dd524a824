/*
 * Descriptors of ours inside somebody else's program, which may close any number and reuse it.
 *
 * Those that outlast a call belong to threads that have left the program's table of descriptors.
 * A socket may have to lie in that table all the same: for the length of a call, or in a sandbox
 * that gives no other. So does the file through which a profile reads memory. Their inodes are
 * never reused, so asking before each use keeps us out of the program's files.
 */
#pragma once

#include "common/base.h"

#include <sys/stat.h>

/*
 * Gives this thread, and those that it starts, an empty table. They then have no standard error,
 * and must not call the driver, whose descriptors are the program's. False if the kernel refuses.
 */
bool descriptor_leave_table(void);

/* fstat, which glibc before 2.33 does not export. */
bool descriptor_describe(int number, struct stat *status);

struct descriptor {
    bool open;
    int number;
    uint64_t device, inode;
};

/* Takes ownership of `number`, which may be -1, and moves it clear of the standard
 * three. */
struct descriptor descriptor_adopt(int number);

/* -1 once it is no longer ours. */
int descriptor_number(const struct descriptor *descriptor);

void descriptor_close(struct descriptor *descriptor);
