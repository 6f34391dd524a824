/* Host copies: private huge pages that are registered with the driver, or a part of the swap file.
 */
#pragma once

#include "preload/memory/block.h"
#include "preload/memory/context.h"

/* The RAM that new copies or spills may take, given what the daemon allows. */
uint64_t store_allowance(uint64_t granted);

/* Takes addresses only; store_prepare takes the RAM. NULL if the kernel refuses. */
struct host_copy *store_in_ram(uint64_t size, int gpu);
struct host_copy *store_on_disk(uint64_t size, uint64_t offset);

/* Touches and registers it. Without the registration a copy is slow but right. Needs no lock. */
void store_prepare(struct host_copy *copy, struct context *context);

/*
 * Waits for the running kernels of its context, so the caller is either drained or free of the
 * memory lock. No capture may be open. Changes the thread's context.
 */
void store_free(struct host_copy *copy);
void store_free_chain(struct host_copy *discarded);

/* Frees the copies of destroyed blocks, unless a capture is open. For a thread with no lock. */
void store_collect(void);
