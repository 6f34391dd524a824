/* Modules and their functions. A library is a module without a context; a kernel is a function. */
#pragma once

#include "context.h"
#include "kernel.h"
#include "ptx.h"

struct CUmod_st {
    struct object object;
    struct belonging belonging;
    struct set functions;
};

struct CUfunc_st {
    struct object object;
    CUmodule module;
    struct ptx_entry entry;
    void (*twin)(const struct sim_launch *launch);
    int attributes[CU_FUNC_ATTRIBUTE_MAX];
};
