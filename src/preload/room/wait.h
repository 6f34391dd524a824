/* Where the program's threads wait: for the gate, and for more room. */
#pragma once

#include "common/wire.h"

/*
 * For a call that may wait below: it then leaves the lobby meanwhile, so that a tenant that waits
 * can be parked or moved. False if a parked tenant cannot be woken. These nest.
 */
bool room_enter_lobby(void);
void room_leave_lobby(void);

/*
 * Whether a wait below failed and left the thread outside the lobby: the tenant was parked
 * meanwhile, and cannot be woken. The call must then fail without touching the driver again.
 */
bool room_is_shut_out(void);

/* Returns inside the gate, or false if the tenant's memory cannot be brought back. */
bool room_wait_at_gate(void);

enum room_answer {
    ROOM_GRANTED,
    ROOM_SHORT, /* there is no more: the rest may spill */
    ROOM_DENIED,
};

/*
 * Waits until `bytes` beyond what the tenant holds are unused room. The caller is outside the gate
 * and holds no lock. The room stays spoken for until room_take or room_unclaim by this thread.
 */
enum room_answer room_claim(int gpu, uint64_t bytes, bool guess, uint64_t *may_spill);
void room_unclaim(void);

/* Claims what is there already, as for a guess, unless another thread has a claim. Never waits. */
void room_claim_unused(int gpu);
