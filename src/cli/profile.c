#include "cli/cli.h"

int profile_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    cli_error("profile is not built yet");
    return CLI_FAILED;
}
