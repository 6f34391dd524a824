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
 * A hold on one GPU for a wait of any length, as cuMemFree's is natively. False, and no hold, if a
 * capture is open or about to begin: so a stream of frees cannot keep one out.
 */
bool capture_try_hold_gpu(int gpu);
void capture_let_go_gpu(int gpu);

/*
 * Notes a capture that is about to begin. CUDA_ERROR_NOT_READY under a hold, unless the thread has
 * another capture open, which could then never end. Waits out the holds on its GPU, or for a
 * negative `gpu` on all. `stream` is never the null stream.
 */
CUresult capture_open(CUstream stream, CUcontext context, int gpu);
void capture_wait_for_holds(void);

/* Forgets one capture of that stream, if there is one. */
void capture_close(CUstream stream);
void capture_close_all_in(CUcontext context);
