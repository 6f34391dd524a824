/* The CDI specification that tells a container runtime about the library and the socket folder. */
#pragma once

#include "kube/node.h"

/* Says why when it fails. The file outlives the plugin, since containers restart without it. */
bool cdi_write(const struct node_options *options);
