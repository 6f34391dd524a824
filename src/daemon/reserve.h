/* The memory that is kept free on each GPU for the desktop and other foreign programs. */
#pragma once

#include "common/tuning.h"

/* False if it would take the whole of one of these cards. */
bool reserve_fits(struct tuning_reserve reserve, uint32_t gpus);
void reserve_choose(struct tuning_reserve reserve);

/* Tells the policy the chosen reserve of a card of that size. */
void reserve_apply(unsigned gpu, uint64_t total);

/* As last applied. */
uint64_t reserve_bytes(unsigned gpu);
