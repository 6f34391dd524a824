/*
 * The books of parking and moving. A move keeps the program's ordinals and exchanges the cards
 * behind two of them, so messages are translated here: the daemon only sees memory pass from one to
 * the other.
 */
#pragma once

#include "common/wire.h"

bool berth_is_parked(void);

/* `needs` is the room that each GPU's contexts need to come back. */
void berth_note_parked(const uint64_t needs[MAX_GPUS]);

/* Whether its unused room covers that. */
bool berth_has_room(void);

/* Gives that room up, since the driver now holds it. */
void berth_note_woken(void);

/* Exchanges the cards of two ordinals. It is parked. */
void berth_exchange(int a, int b);

/* It then wants its memory back, until that has come. `failure` is empty unless it has failed. */
void berth_begin_move(const char *failure);
void berth_fail_move(const char *why);
bool berth_is_moving(void);

/* For what the program has done that we cannot see the end of. */
void berth_drop_anchor(enum wire_anchor anchor);
