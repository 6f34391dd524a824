/* Turns a record into the JSON from which every form of the report is made. */
#pragma once

#include "cli/profile/record.h"

json_t *describe_record(const struct record *record);

/* As a shell gives it. */
int describe_exit_status(const struct record *record);
