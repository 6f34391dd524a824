/* Streams as the program names them, and the way that work gets into them. */
#pragma once

#include "queue.h"

/* Turns a handle, which may be a special one, into a stream of a healthy context. */
CUresult stream_find(CUstream *stream);

/* The same before adding to it: the capture rules may forbid that, and a full queue waits. */
CUresult stream_use(CUstream *stream);

/* Queues or captures the work, and takes over the caller's reference. */
CUresult stream_submit(CUstream stream, struct work *work);

struct work *stream_host_work(CUhostFn function, void *data);
