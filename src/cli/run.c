/* cotenant run. The command inherits this process, so nothing here touches signals or streams. */
#include "cli/run.h"

#include "cli/cli.h"
#include "cli/inject.h"
#include "cli/job.h"
#include "common/path.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

char **run_take_command(struct argp_state *state)
{
    char **command = &state->argv[state->next - 1];
    state->next = state->argc;
    return command;
}

static error_t parse(int key, char *word, struct argp_state *state)
{
    (void)word;
    if (key == ARGP_KEY_NO_ARGS)
        cli_wrong_usage(state, "the command to run is missing; type: cotenant run -- COMMAND");
    if (key != ARGP_KEY_ARG)
        return ARGP_ERR_UNKNOWN;
    *(char ***)state->input = run_take_command(state);
    return 0;
}

static int refuse(const char *command, int error)
{
    if (error == ENOENT && !strchr(command, '/'))
        cli_error("%s: command not found", command);
    else
        cli_error("%s: %s", command, strerror(error));
    return error == ENOENT ? CLI_NOT_FOUND : CLI_CANNOT_EXECUTE;
}

int run_prepare(char *program, char **command)
{
    /* First, so that a typing error starts no daemon. */
    if (!path_find_program(program, command[0]))
        return refuse(command[0], errno);
    return inject_library() && job_identify(command[0]) ? CLI_DONE : CLI_FAILED;
}

int run_execute(const char *program, char **command)
{
    /* Unlike execv, it gives a script without a "#!" line to the shell. */
    execvp(program, command);
    return refuse(program, errno);
}

int run_main(int argc, char **argv)
{
    const struct argp_child children[] = {{.argp = job_options()}, {0}};
    const struct argp argp = {
        .parser = parse,
        .args_doc = "[--] COMMAND [ARGUMENT...]",
        .doc = "Becomes the command, with its GPU memory managed. Starts a daemon if none "
               "answers.\vAn option wins over its variable. COTENANT_LOG=error|warn|info|debug "
               "sets what goes to standard error.",
        .children = children,
    };
    char **command;
    cli_parse(&argp, argc, argv, &command);

    char program[PATH_MAX];
    int status = run_prepare(program, command);
    return status == CLI_DONE ? run_execute(program, command) : status;
}
