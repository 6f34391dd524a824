#include "daemon/config.h"

const char *config_swap_dir(void)
{
    return "";
}
