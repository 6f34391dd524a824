/* Runs a command, and leaves none of its processes behind. */
#pragma once

/* Returns the exit status as a shell would give it. Also ends the daemon of `runtime_dir`. */
int supervise_run(char **command, const char *runtime_dir);
