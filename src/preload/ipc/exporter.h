/* Makes handles, and redeems them on a thread that starts with the first. */
#pragma once

#include "preload/ipc/protocol.h"

/* Needs the memory lock. Moves and fixes nothing. */
CUresult exporter_make_handle(struct allocation *allocation, struct ipc_handle *handle);

bool exporter_is_this_process(const struct ipc_handle *handle);
