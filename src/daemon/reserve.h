/* The memory that is kept free on each GPU for the desktop and other foreign programs. */
#pragma once

#include "common/tuning.h"

/* Returns false, and changes nothing, if it would take a whole card. */
bool reserve_choose(struct tuning_reserve reserve);

/* Tells the policy the chosen reserve of a card of that size. */
void reserve_apply(unsigned gpu, uint64_t total);

/* As last applied. */
uint64_t reserve_bytes(unsigned gpu);
