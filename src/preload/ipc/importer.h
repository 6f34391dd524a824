/* Opens the handles of other tenants. */
#pragma once

#include "preload/ipc/protocol.h"

/* May wait for the exporter's turn. The caller holds no lock, and is outside the gate. */
CUresult importer_open(const struct ipc_handle *handle, CUdeviceptr *address);
