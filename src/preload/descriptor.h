/*
 * A descriptor of ours inside somebody else's program, which may close it and reuse the number.
 * Asking before each use keeps us out of the program's files.
 */
#pragma once

#include "common/base.h"

struct descriptor {
    bool open;
    int number;
    uint64_t device, inode;
};

/* Takes ownership of `number`, which may be -1, and moves it clear of the standard three. */
struct descriptor descriptor_adopt(int number);

/* -1 once it is no longer ours. */
int descriptor_number(const struct descriptor *descriptor);

void descriptor_close(struct descriptor *descriptor);
