/* Shares the window out among the parts, and draws the lines above and below them. */
#pragma once

#include "cli/top/state.h"

void screen_draw(struct top *top, uint64_t now);

/* Whether the window is so small that it shows no tenant. */
bool screen_is_too_small(void);
