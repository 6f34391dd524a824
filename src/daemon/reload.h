/* Puts the configuration in force: as the daemon starts, and again on SIGHUP. */
#pragma once

#include "daemon/config.h"

/* Returns NULL, or why `file` does not fit the machine's GPUs. Sets those that can be
 * managed all the same. */
const char *reload_check(const struct config_file *file, uint32_t *gpus);

/* Once there is an event loop, and before reload_apply. */
bool reload_start(void);

/* Takes over `file`, once there is a policy. Returns NULL, or why not: then nothing has changed. */
const char *reload_apply(struct config_file *file, uint32_t gpus);

/* Reads the file again, and applies it once its users are found. A refused one changes nothing. */
void reload_now(void);
