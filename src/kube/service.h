/* The calls that kubelet makes to the plugin of one resource. */
#pragma once

#include "kube/grpc/server.h"
#include "kube/resource.h"
#include "v1beta1.pb-c.h"

/* In one request. kubelet sends one at a time. */
#define SERVICE_MOST_CONTAINERS 64

/* Their context is a struct resource. */
extern const struct grpc_method service_methods[];

Kube__Options service_options(const struct resource *resource);
