/* What a GPU's link means for a hand-over. */
#pragma once

#include "cli/doctor/findings.h"

/* Adds the link's nominal speed, and "handover": a prediction, or null if nothing supports one. */
void link_predict(json_t *gpu);

void link_judge(struct findings *findings, const json_t *gpu);
