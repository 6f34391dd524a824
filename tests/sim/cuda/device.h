/* The GPUs that this process sees. A CUdevice is an ordinal; a "gpu" is the machine's index. */
#pragma once

#include "base.h"

/* Stands for the host wherever a CUdevice says where memory is. */
#define DEVICE_HOST MAX_GPUS

#define DEVICE_MULTIPROCESSORS 132

CUresult device_init(void);
CUresult device_check(CUdevice device);
unsigned device_gpu(CUdevice device);

/* The ordinal of a GPU, or -1 if it is hidden. */
CUdevice device_of_gpu(unsigned gpu);
CUresult device_of_location(const CUmemLocation *location, CUdevice *device);

/* Applies a program's descriptions to a table of rights by device, all of them or none. */
CUresult device_set_access(unsigned char access[MAX_GPUS + 1], const CUmemAccessDesc *rights,
                           size_t count);
