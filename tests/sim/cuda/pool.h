/* Stream-ordered pools. */
#pragma once

#include "base.h"

/* Frees a pool's allocation in the order of a stream, or at once without one. */
CUresult pool_free(CUdeviceptr address, CUstream stream);

/* After a synchronisation: every pool gives back what it holds beyond its threshold. */
void pool_release_idle(void);
