/* All that the driver says about an address, with the width of each answer. */
#pragma once

#include "check.h"

enum pointer_kind {
    POINTER_PLAIN, /* of cuMemAlloc */
    POINTER_POOLED,
    POINTER_OPENED,    /* by a legacy IPC handle */
    POINTER_MAPPED,    /* by the program */
    POINTER_NO_ACCESS, /* the same, before cuMemSetAccess */
    POINTER_RESERVED,
    POINTER_UNKNOWN,
};

struct pointer_facts {
    enum pointer_kind kind;
    CUdeviceptr start; /* of the allocation or mapping */
    size_t size;
    CUdeviceptr reservation;
    size_t reservation_size;
    CUmemoryPool pool;
};

/* Turns SYNC_MEMOPS on. Needs no memory to be resident. */
void pointer_check(CUdeviceptr address, struct pointer_facts facts);
