/*
 * Physical memory. All of a process's lies in one memory file, the arena, so a handle costs no
 * descriptor. Pages are poisoned when first reached, so untouched memory costs no host RAM.
 */
#pragma once

#include "courier.h"
#include "object.h"

struct backing {
    struct object object; /* registered while the program holds the handle */
    unsigned refs;
    unsigned handles; /* the program's part of refs */
    uint64_t id, size;
    CUdevice device; /* or DEVICE_HOST */
    CUmemAllocationProp properties;
    char *bytes;
    bool imported;
    bool *touched;                  /* for each page; NULL once all are */
    struct machine_account account; /* its own, from the first export on */
};

/* What another process needs to find it. Small enough for a legacy IPC handle. */
struct backing_ticket {
    uint64_t serial, offset;
    uint32_t account, pages;
    int pid, arena;
    struct courier_name courier;
    uint8_t gpu, location, rdma;
};

/* How many of the process's pieces are of the kinds that a checkpoint cannot keep. */
struct backing_census {
    size_t on_host, shared;
};

bool backing_init(uint64_t arena_size);
struct backing_census backing_census(void);

/* In the child of a fork. */
void backing_forget(void);

CUresult backing_new(CUdevice device, uint64_t size, struct backing **backing);
void backing_release(struct backing *backing);

/* Makes the same bytes appear at `address`. */
bool backing_alias(const struct backing *backing, void *address);

/* Readies a part, seen through `view`, for use. Pages about to be overwritten need no poison. */
void backing_touch(struct backing *backing, char *view, uint64_t offset, uint64_t size,
                   bool overwrite);

/* A ticket is good while the exporter holds the memory; a descriptor holds it by itself. */
CUresult backing_offer_ticket(struct backing *backing, struct backing_ticket *ticket);
CUresult backing_redeem_ticket(const struct backing_ticket *ticket, struct backing **backing);
CUresult backing_export(struct backing *backing, int *descriptor);
CUresult backing_import(int descriptor, struct backing **backing);
