/* The settings in force: the configuration file's, under the daemon's flags. */
#pragma once

/* Where tenants that name no folder put their swap files. Empty if unset. */
const char *config_swap_dir(void);
