/* NVML's two calls for a GPU's memory, which give a job its own view. All others pass us by. */
#pragma once

/* Our export of that name, or NULL. */
void *nvml_wrapper(const char *name);

/* NVML's own, or NULL if the program has not loaded it. */
void *nvml_address(const char *name);
