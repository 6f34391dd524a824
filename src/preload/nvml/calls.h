/* NVML's calls that list GPUs and tell their memory: a job has its own view. Others pass us by. */
#pragma once

/* Our export of that name, or NULL. */
void *nvml_wrapper(const char *name);

/* NVML's own, or NULL if the program has not loaded it. */
void *nvml_address(const char *name);
