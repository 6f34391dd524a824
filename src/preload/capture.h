/*
 * The program's open stream captures.
 *
 * Waiting for a context's work ruins any capture in it, so whoever does that first holds new
 * captures back and makes sure that none is open. The gate closes only under such a hold: an open
 * capture never meets a closed gate.
 */
#pragma once

#include "preload/driver.h"

/* A hold does not end the open captures. Holds nest. */
void capture_hold(void);
void capture_let_go(void);
bool capture_any_open(void);

/*
 * Notes a capture that is about to begin. CUDA_ERROR_NOT_READY under a hold, unless the thread has
 * another capture open, which could then never end. `stream` is never the null stream.
 */
CUresult capture_open(CUstream stream, CUcontext context);
void capture_wait_for_holds(void);

/* Forgets one capture of that stream, if there is one. */
void capture_close(CUstream stream);
void capture_close_all_in(CUcontext context);
