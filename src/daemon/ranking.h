/*
 * The order in which CUDA numbers GPUs of different models. Only CUDA knows it, and a process that
 * has asked can no longer choose its GPUs. So a short-lived child of the daemon asks, once.
 */
#pragma once

#include "common/wire.h"

/* Never waits: the first answers are `pending`. */
const struct wire_ranking *ranking_get(void);
