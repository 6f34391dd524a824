/* Where the metrics are served, as people type it: 9477, :9477, host:9477 or [::1]:9477. */
#pragma once

#include <netinet/in.h>

union metrics_address {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
};

/* Returns NULL, or why not. Equal addresses have equal bytes. A host's name is looked up. */
const char *metrics_address_resolve(const char *text, union metrics_address *address);

/* A listening socket that does not block, or -1 with errno set. */
int metrics_address_listen(const union metrics_address *address);
