/*
 * While a tenant holds more than the card: keeps the memory that is in use on the GPU, and idle
 * memory, such as an allocator's cache, on the host.
 *
 * There are no page faults to tell the two apart. So writes are found by scanning samples, and
 * reads by the addresses in the arguments of calls. Either may be wrong: that costs time, not data.
 */
#pragma once

#include "preload/driver.h"

/* A call of the program has these words among its arguments. Needs the memory lock. */
void heat_note_words(const void *words, size_t bytes);

/* The program has started work whose arguments cannot be seen. Needs no lock. */
void heat_note_unseen_work(void);

enum heat_outcome {
    HEAT_SETTLED, /* nothing that is in use is on the host */
    HEAT_UNSETTLED,
};

/* These need a drained tenant and the memory lock. The first ranks, and the second moves. */
enum heat_outcome heat_look(void);
void heat_exchange(void);
