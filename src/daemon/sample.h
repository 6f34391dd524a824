/* Takes the driver's figures for the policy, in the order that lets it tell a race. */
#pragma once

#include "gpus/gpus.h"

uint32_t sample_all(void);
/* The GPUs that have ever given a sample. Only those are managed. */
uint32_t sample_readable(void);

/* The GPU with that UUID, if it is readable and configured to be managed, or MAX_GPUS. */
unsigned sample_find(const uint8_t *uuid);
/* The same, whatever is configured. */
unsigned sample_find_any(const uint8_t *uuid);

/* Also takes the reports that tenants have sent meanwhile. */
void sample_take(uint32_t gpus);

/* NULL if the last sample failed. */
const struct gpus_memory *sample_memory(unsigned gpu);

/* The driver may go on listing this pid for a while. */
void sample_note_departure(pid_t pid);
