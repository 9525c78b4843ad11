/*
 * Saves what the decoder needs to follow the kernel: its code and names at each `finish`, and all
 * changes to them from `start` until it is freed.
 */
#pragma once

#include "record/source/source.h"

/* Fails, with the cause and its remedy, where the kernel's code or addresses are out of reach. */
int kernel_code_new(const struct source_context *context, struct source **out, struct error *error);
/* The same failure, without opening anything for good. */
int kernel_code_check(struct error *error);
