/* All that `top` knows, and what the user has chosen to see of it. */
#pragma once

#include "cli/top/feed.h"
#include "cli/top/history.h"
#include "cli/top/list.h"
#include "cli/top/requests.h"

enum page {
    PAGE_MAIN,
    PAGE_MOVES,
    PAGE_HELP,
};

struct top {
    struct feed feed;
    struct roster roster;
    struct history history;
    struct requests requests;
    struct list list;
    enum page page;
    int scroll; /* lines, on the other pages */
};
