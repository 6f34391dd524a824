/* Moves a tenant from a GPU where it takes turns to one that has room. */
#pragma once

#include "policy/policy.h"

struct balance {
    bool on;
    uint32_t failed;        /* a set of GPUs */
    int expected[MAX_GPUS]; /* see policy_expect */
};

struct balance_tenant {
    uint64_t moved_at;
};

/* At the end of each decision. */
void balance_decide(struct policy *policy);
