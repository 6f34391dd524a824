/* The exported functions, one for each row that does not pass, and spares for newer entry points.
 */
#pragma once

#include "preload/entry.h"

/* NULL for a row that passes through. */
void *wrapper_of(enum entry entry);

/* A wrapper around a function of the driver that is no row's export. NULL when none is left. */
void *wrapper_spare(void *target, bool gated);
