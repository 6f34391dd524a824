/* Turns the object of facts.h into findings. No I/O. */
#pragma once

#include "cli/doctor/findings.h"

void judge_driver(struct findings *findings, const json_t *facts);
void judge_gpus(struct findings *findings, const json_t *facts);
void judge_host(struct findings *findings, const json_t *facts);
void judge_installation(struct findings *findings, const json_t *facts);
void judge_daemon(struct findings *findings, const json_t *facts);
