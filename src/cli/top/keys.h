/* What each key does. */
#pragma once

#include "cli/top/state.h"

/* Returns false for the key that quits. */
bool keys_press(struct top *top, int key);
