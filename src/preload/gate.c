#include "preload/gate.h"

struct gate gate;
__thread unsigned gate_depth;
