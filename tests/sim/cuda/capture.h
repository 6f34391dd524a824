/* Stream capture and its rules. A check that fails also ruins the captures that it concerns. */
#pragma once

#include "queue.h"

/* For a call that the capture modes govern, such as cuMemAlloc. */
CUresult capture_check_unsafe(void);

/* For a call that involves all streams of a context. No mode allows that. */
CUresult capture_check_context(CUcontext context);

/* For any use of a stream. */
CUresult capture_check_stream(CUstream stream);

/* For a use of a stream that cannot be captured. */
CUresult capture_forbid(CUstream stream);

/* For the host's use of an event that was recorded in that capture. */
CUresult capture_refuse_event(uint64_t id);

uint64_t capture_id(CUstream stream);
void capture_add(CUstream stream, struct work *work);

/* Makes a stream follow some nodes of a capture, and so draws it in. */
CUresult capture_join(CUstream stream, uint64_t id, const struct set *frontier);

/* For a stream that is being destroyed. */
void capture_abandon(CUstream stream);
