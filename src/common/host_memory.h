/* How much more RAM may be taken without bringing the kernel's OOM killer near. */
#pragma once

#include "common/base.h"

#include <sys/types.h>

/*
 * The least of the machine's available memory and what each cgroup (v1 or v2) above `pid` still
 * allows, less a margin that scales with that limit. Pid 0 is the caller.
 */
uint64_t host_memory_spare(pid_t pid);
