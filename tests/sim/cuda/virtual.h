/* The virtual memory calls: the program's own reservations, handles and mappings. */
#pragma once

#include "range.h"

/* The reservation around an address, or NULL. */
const struct range *virtual_reservation(uint64_t address);
