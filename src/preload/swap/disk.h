/*
 * The swap file, for what host RAM cannot hold: unlinked, preallocated, outside the page cache and
 * never on a file system that lives in RAM. Failures return NULL or a line that says why.
 */
#pragma once

#include "preload/driver.h"

const char *disk_reserve(uint64_t size, uint64_t *offset);
void disk_release(uint64_t offset, uint64_t size);

/* These need the memory lock, and a current context that `stream` belongs to. */
const char *disk_save(uint64_t offset, CUdeviceptr from, uint64_t size, CUstream stream);
const char *disk_load(CUdeviceptr to, uint64_t offset, uint64_t size, CUstream stream);

/* In the child of a fork: the parent's data is not the child's to keep. */
void disk_abandon(void);
