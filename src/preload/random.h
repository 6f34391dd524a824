/* Bytes that nobody can guess. */
#pragma once

#include "common/base.h"

bool random_fill(void *bytes, size_t size);
