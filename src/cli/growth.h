/* Keeps frameworks from taking the card before they need it. */
#pragma once

#include "common/base.h"

/*
 * Sets the variables that make TensorFlow and JAX grow on demand, for each of the two whose memory
 * the user has not set up. COTENANT_GROWTH=off sets none.
 */
bool growth_export(void);
