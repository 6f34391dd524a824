/* Draws the GPUs: a bar for the present and a chart for the past. */
#pragma once

#include "cli/top/state.h"

/* In as much detail as `height` lines allow. Returns how many it took. */
int cards_draw(const struct top *top, int y, int height);
