#include "cli/cli.h"

int top_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    cli_error("top is not built yet");
    return CLI_FAILED;
}
