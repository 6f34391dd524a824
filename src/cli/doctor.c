#include "cli/cli.h"

int doctor_main(int argc, char **argv)
{
    (void)argc, (void)argv;
    cli_error("doctor is not built yet");
    return CLI_FAILED;
}
