/* Carries descriptors between processes, which need no right to trace each other for that. */
#pragma once

#include "base.h"

/* Where a process offers a descriptor: the name that the kernel chose for its socket. */
struct courier_name {
    char path[5]; /* after the zero byte of an abstract name */
};

/* A message of exactly `size` bytes with exactly `count` descriptors, two at most. */
bool courier_send(int link, void *data, size_t size, const int *descriptors, size_t count);
bool courier_receive(int link, void *data, size_t size, int *descriptors, size_t count, int flags);

/* From now on, any process of this user may fetch it. A process offers only one. */
bool courier_offer(int descriptor, struct courier_name *name);

/* Returns -1 if nobody offers one there. */
int courier_fetch(const struct courier_name *name);

/* In the child of a fork. */
void courier_forget(void);
