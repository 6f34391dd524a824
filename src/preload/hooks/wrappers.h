/* The exported functions, one for each gated or handled row, and spares for newer entry points. */
#pragma once

#include "preload/entry.h"

/* NULL for a row that passes through. */
void *wrapper_of(enum entry entry);

/* A gated wrapper around a function of the driver that has no row. NULL when none is left. */
void *wrapper_spare(void *target);
