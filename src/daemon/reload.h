/* Puts the configuration in force: as the daemon starts, and again on SIGHUP. */
#pragma once

#include "daemon/config.h"

/* Returns NULL, or why `file` does not fit the machine's GPUs. Sets those that can be
 * managed all the same. */
const char *reload_check(const struct config_file *file, uint32_t *gpus);

/* Takes over `file`, once there is a policy. Returns NULL, or why not: then nothing has changed. */
const char *reload_apply(struct config_file *file, uint32_t gpus);

/* Reads the file again. One that is refused changes nothing. */
void reload_now(void);
