/* The copies between one extent and its host copy in RAM, leaving out what the scan found. */
#pragma once

#include "preload/memory/block.h"

/* These queue their work on the stream, and add what crosses the link to `copied`. */
CUresult transfer_out(const struct extent *extent, CUstream stream, uint64_t *copied);
CUresult transfer_in(const struct extent *extent, CUstream stream, uint64_t *copied);
