/* A description of an ANSI terminal, for a machine that has none of the user's. */
#pragma once

/* Makes ncurses find it under `name`. `colours` is 0, 8 or 256. */
void terminfo_provide(const char *name, int colours);
