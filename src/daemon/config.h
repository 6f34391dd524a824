/* The settings in force: the configuration file's, under the daemon's flags. */
#pragma once

#include "daemon/config_file.h"

#define CONFIG_DEFAULT_PATH "/etc/cotenant.conf"
#define CONFIG_VARIABLE "COTENANT_CONFIG"

enum config_purpose {
    CONFIG_TO_SERVE,
    CONFIG_ON_DEMAND, /* for a daemon that a tenant or a command has started */
    CONFIG_TO_CHECK,
};

/* Keeps `text`. Returns NULL, or a static text with the reason for the refusal. */
const char *config_set_flag(enum config_key key, const char *text);

/* Chooses the file, once: the `named` one if any, else that of the variable, else the default. */
void config_choose(const char *named, enum config_purpose why);
const char *config_path(void);

/* Reads the file and lays the flags over it. Returns NULL, or why not: then `file` holds nothing.
 */
const char *config_read(struct config_file *file);

/*
 * Finds the GPUs that the file names. After gpus_open.
 * Returns NULL, or which is missing: then `gpus` holds those that were found.
 */
const char *config_find_gpus(const struct config_file *file, uint32_t *gpus);

/* The `reason` after the place where that key was set. Valid until the next refusal. */
const char *config_blame(const struct config_file *file, enum config_key key, const char *reason);

/* Takes over `file`. */
void config_adopt(const struct config_file *file, uint32_t gpus);

const struct config_values *config_values(void);
/* The GPUs that new tenants share. */
uint32_t config_gpus(void);
struct config_rules config_rules_of(uid_t uid);

/* Where tenants that name no folder put their swap files. Empty if unset. */
const char *config_swap_dir(void);
