#include "policy/state.h"

void balance_decide(struct policy *policy)
{
    (void)policy;
}
